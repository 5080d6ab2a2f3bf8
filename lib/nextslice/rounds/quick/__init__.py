"""What the server and the worker share of the quick model: its labels, its checks, and the slices to teach on."""
