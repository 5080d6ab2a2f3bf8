"""Help with labelling one slice: clicks, boxes and scribbles, and the region of it that is worth the work."""
