"""The loop: a worker that trains and scores, and the queue that annotators draw from."""
