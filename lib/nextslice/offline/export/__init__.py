"""`nextslice export` and `predict`: what a study has made, with no server."""
