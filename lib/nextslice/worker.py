"""The worker process. It takes orders on its standard input, and ends when that closes."""

import importlib
import json
import logging.config
import os
import queue
import sys
import threading
import time
from typing import TextIO

import torch

from nextslice.errors import UserError
from nextslice.logs import LOG_CONFIG
from nextslice.methods import method_for, parse_settings
from nextslice.model.networks.devices import is_gpu_failure
from nextslice.model.scoring import embedding
from nextslice.rounds.messages import Job, Order, Report, Setup
from nextslice.rounds.worker.runner import RoundRunner

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_REPORTS = 0.2
GPU_FAILED = 70


class _StoppedError(Exception):
    pass


def main() -> None:
    """Read the setup, then do each job that arrives, and report on the standard output."""
    # Reports get the standard output to themselves: whatever a library prints goes to the log.
    reports = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    logging.config.dictConfig(LOG_CONFIG)
    if not (first_line := sys.stdin.buffer.readline()):
        return
    stored = json.loads(first_line)
    setup = Setup.model_validate(stored | {"settings": parse_settings(stored["settings"])})
    jobs: queue.SimpleQueue[tuple[Job, threading.Event]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(jobs,), daemon=True).start()

    if setup.settings.threads:
        torch.set_num_threads(setup.settings.threads)
    runner = method_for(setup.settings).runner(setup)
    # These first uses take seconds, which are better spent while the first batch is being labelled.
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).zero_grad()
    if setup.recipe.pretrained or setup.recipe.pretrained_rate:
        importlib.import_module("timm")
    if setup.settings.draws_map or any(
        need.endswith("umap") for need in setup.settings.strategies[setup.settings.strategy].needs
    ):
        embedding.warm_up()
    print(Report(status="DONE", message="Ready").model_dump_json(), file=reports)
    while True:
        print(_run(runner, *jobs.get(), reports).model_dump_json(), file=reports)
        torch.cuda.empty_cache()  # the server's inference, and other programs, share the GPU


def _listen(jobs: queue.SimpleQueue[tuple[Job, threading.Event]]) -> None:
    stop = threading.Event()
    try:
        for line in sys.stdin.buffer:
            if job := Order.model_validate_json(line).job:
                stop = threading.Event()
                jobs.put((job, stop))
            else:
                stop.set()
    finally:
        os._exit(0)  # The server is gone. Nothing half written counts, so there is nothing to finish.


def _run(runner: RoundRunner, job: Job, stop: threading.Event, reports: TextIO) -> Report:
    last_told = 0.0

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal last_told
        if stop.is_set():
            raise _StoppedError
        if done == total or time.monotonic() - last_told > SECONDS_BETWEEN_REPORTS:
            last_told = time.monotonic()
            print(Report(status="RUNNING", stage=stage, done=done, total=total).model_dump_json(), file=reports)

    try:
        for report in runner.run(job, report_progress):
            if report.status == "RUNNING":
                print(report.model_dump_json(), file=reports)
        return report
    except _StoppedError:
        return Report(status="STOPPED", message="Stopped on request. The previous model stays in use.")
    except UserError as error:
        return Report(status="ERROR", message=str(error))
    except OSError as error:
        message = f"The round could not use its disk: {error.strerror or error}. The previous model stays in use."
        return Report(status="ERROR", message=message)
    except Exception as error:
        logger.exception("Round %d failed", job.round)
        if is_gpu_failure(error):
            os._exit(GPU_FAILED)  # the server starts another worker, and gives it the job again
        return Report(status="ERROR", message=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
