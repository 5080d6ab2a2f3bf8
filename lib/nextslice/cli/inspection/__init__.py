"""Look at a folder as a study would, without a server and without writing to it."""
