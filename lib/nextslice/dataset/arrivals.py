"""Hold back a DICOM series until its files have stopped arriving.

Half a series reads like a whole one with fewer slices, so only time can tell them apart.
"""

import time
from collections.abc import Sequence

from nextslice.images.source import Source

SECONDS_TO_SETTLE = 10.0


class Arrivals:
    """Track for how long each new or changed series has stayed the same."""

    def __init__(self) -> None:
        self._quiet_since: dict[tuple[str, str], float] | None = None

    def unsettled(self, series: Sequence[Source]) -> set[str]:
        """Return the names of those that changed less than `SECONDS_TO_SETTLE` ago, given all new or changed ones."""
        now, before = time.monotonic(), self._quiet_since
        # A file server's clock may be wrong, so the files' own times count only at the first look.
        self._quiet_since = {
            (key := (source.name, source.signature())): now - _age(source) if before is None else before.get(key, now)
            for source in series
        }
        return {name for (name, _), since in self._quiet_since.items() if now - since < SECONDS_TO_SETTLE}

    @property
    def seconds_left(self) -> float:
        """How long until every series has settled, if none changes again."""
        since = max((self._quiet_since or {}).values(), default=-float("inf"))
        return max(0, since + SECONDS_TO_SETTLE - time.monotonic())


def _age(source: Source) -> float:
    """Return the seconds since a file last changed. Copying can preserve mtime, but not ctime."""
    try:
        return max(0, time.time() - max(path.stat().st_ctime for path in source.files))
    except OSError:
        return 0
