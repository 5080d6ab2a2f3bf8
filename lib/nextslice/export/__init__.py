"""`nextslice export`: what a study has made, in the forms that other tools take."""
