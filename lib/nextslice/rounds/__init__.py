"""The scheduler and the sample queue, which run in the server's process."""
