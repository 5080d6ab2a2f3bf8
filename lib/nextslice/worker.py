"""The worker process. It takes orders on its standard input, and ends when that closes."""

import importlib
import json
import logging.config
import os
import queue
import signal
import sys
import threading
from typing import BinaryIO

import torch

from nextslice.logs import LOG_CONFIG
from nextslice.methods import method_for, parse_settings
from nextslice.model.scoring import embedding
from nextslice.pipes import take_stdin
from nextslice.rounds.messages import Job, Order, Report, Setup
from nextslice.rounds.worker.reporting import run_and_report

GPU_FAILED = 70


def main() -> None:
    """Read the setup, then do each job that arrives, and report on the standard output."""
    # Reports get the standard output to themselves: whatever a library prints goes to the log.
    reports = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    logging.config.dictConfig(LOG_CONFIG)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends the server's Ctrl-C here too
    orders = take_stdin()
    if not (first_line := orders.readline()):
        return
    stored = json.loads(first_line)
    setup = Setup.model_validate(stored | {"settings": parse_settings(stored["settings"])})
    jobs: queue.SimpleQueue[tuple[Job, threading.Event]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(orders, jobs), daemon=True).start()

    def tell(report: Report) -> None:
        print(report.model_dump_json(), file=reports)

    if setup.settings.threads:
        torch.set_num_threads(setup.settings.threads)
    runner = method_for(setup.settings).runner(setup)
    _load_libraries(setup)
    tell(Report(status="DONE", message="Ready"))
    while True:
        job, stop = jobs.get()
        try:
            tell(run_and_report(runner, job, tell, stop))
        except RuntimeError:
            os._exit(GPU_FAILED)  # the server starts another worker, and gives it the job again
        torch.cuda.empty_cache()  # the server's inference, and other programs, share the GPU


def _load_libraries(setup: Setup) -> None:
    """These first uses take seconds, which are better spent while the first batch is being labelled."""
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).zero_grad()
    if setup.recipe.pretrained or setup.recipe.pretrained_rate:
        importlib.import_module("timm")
    settings = setup.settings
    if settings.draws_map or any(need.endswith("umap") for need in settings.strategies[settings.strategy].needs):
        embedding.warm_up()


def _listen(orders: BinaryIO, jobs: queue.SimpleQueue[tuple[Job, threading.Event]]) -> None:
    stop = threading.Event()
    try:
        for line in orders:
            if job := Order.model_validate_json(line).job:
                stop = threading.Event()
                jobs.put((job, stop))
            else:
                stop.set()
    finally:
        os._exit(0)  # The server is gone. Nothing half written counts, so there is nothing to finish.


if __name__ == "__main__":
    main()
