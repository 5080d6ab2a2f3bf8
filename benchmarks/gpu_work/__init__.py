"""The parts of `gpu_list.py`. Those with a `main` are its steps, each run in a process of its own."""
