"""The pages: their scripts and templates, and slices as a browser shows them."""
