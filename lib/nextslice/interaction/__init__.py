"""Help with labelling one slice: clicks, boxes and scribbles, and the part of it that is worth the work."""
