"""A thread for work that only saves a later request some time."""

import logging
import threading
from collections.abc import Callable

from nextslice.errors import UnavailableError

logger = logging.getLogger(__name__)


class Background:
    """Runs `work` when woken, and also every so often if `pause` says so. Calls that pile up become one."""

    def __init__(self, name: str, work: Callable[[], object], *, pause: Callable[[], float] | None = None) -> None:
        self._work, self._pause = work, pause
        self._woken = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        self._closed = True
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        while True:
            self._woken.wait(self._pause() if self._pause else None)
            self._woken.clear()
            if self._closed:
                return
            try:
                self._work()
            except UnavailableError:
                continue  # every request says which folder is missing, and the work is tried again later
            except Exception:
                logger.exception("Background work (%s) failed", self._thread.name)
