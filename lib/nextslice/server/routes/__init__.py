"""Our routes, in place of MONAI Label's.

The stock ones block the event loop, take paths from requests and start a process for each job. These
keep their URLs and replies. Each is a plain function, which FastAPI runs on a thread.
"""
