"""The parts of a running study, as the functions that describe it see them."""

from collections.abc import Sequence
from dataclasses import dataclass

from nextslice.dataset.cases import Case
from nextslice.images.source import Skipped
from nextslice.labels.assignments import Assignment
from nextslice.labels.store import Store
from nextslice.rounds.messages import Setup
from nextslice.rounds.method import Method
from nextslice.rounds.queue import SampleQueue
from nextslice.rounds.scheduler import Scheduler


@dataclass(frozen=True)
class Parts:
    """What `Study` is made of. Nothing outside this package sees it."""

    setup: Setup
    method: Method
    store: Store
    scheduler: Scheduler
    queue: SampleQueue
    not_imported: list[Skipped]

    def assign(self, case: Case, slices: Sequence[int], purpose: str, reason: str, holder: str | None) -> Assignment:
        """Lease slices that no strategy has picked."""
        seconds = 60 * self.setup.settings.lease_minutes
        return self.queue.assign(case, slices, self.scheduler.state.number, purpose, reason, holder, seconds)

    @property
    def skipped(self) -> list[Skipped]:
        """Every file that is left out, with the reason."""
        return [*self.store.dataset.skipped, *self.not_imported, *self.store.image_classes.skipped]
