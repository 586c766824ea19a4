"""The standalone site. Projects that embed the two apps do not need it."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
