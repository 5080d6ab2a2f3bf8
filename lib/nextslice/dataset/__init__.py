"""The pool of images: its cases, and how each is sliced."""
