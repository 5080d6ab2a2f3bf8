"""Telling how a benchmark is coming along, in lines that suit a terminal and a log alike."""

import threading
import time
from typing import Self

SECONDS_OF_SILENCE = 60


class Progress:
    """Counts finished rounds. While it is open, a line comes at least every minute."""

    def __init__(self, total_rounds: int) -> None:
        self._total = total_rounds
        self._done = 0
        self._under_way: list[str] = []
        self._started = time.monotonic()
        self._last_said = self._started
        self._lock = threading.RLock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._break_silences, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()

    def begin(self, title: str) -> None:
        with self._lock:
            self._under_way.append(title)
            self._say(f"{title}: started")

    def advance(self, title: str, rounds: int, news: str) -> None:
        with self._lock:
            self._done += rounds
            self._say(f"{title}: {news}")

    def end(self, title: str, rounds: int, news: str) -> None:
        with self._lock:
            self._under_way.remove(title)
            self.advance(title, rounds, news)

    def _say(self, line: str) -> None:
        self._last_said = time.monotonic()
        where = f"{self._done / self._total:4.0%}"
        if self._done:
            seconds_left = (self._last_said - self._started) * (self._total - self._done) / self._done
            where += f", about {seconds_left / 60:.0f} min left"
        print(f"[{where}] {line}", flush=True)

    def _break_silences(self) -> None:
        while not self._closed.wait(self._last_said + SECONDS_OF_SILENCE - time.monotonic()):
            with self._lock:
                if time.monotonic() - self._last_said >= SECONDS_OF_SILENCE:
                    self._say(f"Still running: {'; '.join(self._under_way)}")
