"""The pool of images, a study's settings, and its state folder."""
