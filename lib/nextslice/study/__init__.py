"""The one object that the server calls, and the typed views that it returns."""
