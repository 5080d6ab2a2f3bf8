"""Telling how a job is coming along and how it ended, in the same way wherever it runs."""

import logging
import threading
import time
from collections.abc import Callable

from nextslice.errors import UserError
from nextslice.model.networks.devices import is_gpu_failure
from nextslice.rounds.messages import Job, Report
from nextslice.rounds.worker.runner import RoundRunner

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_REPORTS = 0.2


class _StoppedError(Exception):
    pass


def run_and_report(runner: RoundRunner, job: Job, on_report: Callable[[Report], None], stop: threading.Event) -> Report:
    """Do a job, and return its last report. `on_report` gets those before it.

    A failure becomes a report too, except one of the GPU, after which this process cannot go on.
    """
    last_told = 0.0

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal last_told
        if stop.is_set():
            raise _StoppedError
        if done == total or time.monotonic() - last_told > SECONDS_BETWEEN_REPORTS:
            last_told = time.monotonic()
            on_report(Report(job=job.id, status="RUNNING", stage=stage, done=done, total=total))

    try:
        return runner.run(job, report_progress, on_report)
    except _StoppedError:
        return Report(job=job.id, status="STOPPED", message="Stopped on request. The previous model stays in use.")
    except Exception as error:
        if not isinstance(error, UserError | OSError):
            logger.exception("Round %d failed", job.round)
        if is_gpu_failure(error):
            raise
        return Report(job=job.id, status="ERROR", message=failure_in_words(error))


def failure_in_words(error: Exception) -> str:
    """Say why a round failed."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        return f"The round could not use its disk: {error.strerror or error}. The previous model stays in use."
    return f"{type(error).__name__}: {error}"
