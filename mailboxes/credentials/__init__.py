"""OAuth: `google` and `microsoft` get tokens from the vendors, and `tokens` keeps them."""
