"""The standalone site. Projects that embed the two apps do not need it."""
