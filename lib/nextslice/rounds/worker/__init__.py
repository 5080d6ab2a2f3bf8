"""The code that trains and scores, which runs in the worker process."""
