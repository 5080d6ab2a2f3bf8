"""The pages: their scripts and templates."""
