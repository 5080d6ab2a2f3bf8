"""The code that the bundle's configuration names."""
