"""What the labels add up to. Pages poll for it, so it is worked out once for each state of the labels."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from statistics import median
from typing import Any

from pydantic import BaseModel

from nextslice.dataset.cases import Dataset
from nextslice.labels.events import MaskEvent
from nextslice.labels.following import superseded
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import LabelView
from nextslice.rounds.records import Round
from nextslice.study.cards import CardLists, Cards


class Author(BaseModel, frozen=True):
    """A slice counts for whoever answered for it last."""

    name: str
    slices: int
    latest: datetime
    seconds: float | None
    """The median time for a slice, over those that a page timed."""


@dataclass(frozen=True, eq=False)
class Tally:
    """Only the volumes that are in the pool count."""

    labels: LabelView
    dataset: Dataset
    records: Sequence[Round]

    def is_of(self, labels: LabelView, dataset: Dataset, records: Sequence[Round]) -> bool:
        is_same = labels.index is self.labels.index and dataset is self.dataset and records is self.records
        return is_same and labels.classes.revision == self.labels.classes.revision

    @cached_property
    def slices(self) -> dict[str, Any]:
        """The counts of the status, by its names for them."""
        return {
            "confirmed_slices": sum(len(known.confirmed) for known in self._present),
            "rough_slices": sum(len(known.rough) for known in self._present),
            "draft_slices": sum(len(known.drafts) for known in self._present),
            "flagged_slices": sum(len(known.conflicts) for known in self._present),
            "skipped_slices": sum(len(known.skipped) for known in self._present),
        }

    @cached_property
    def gone(self) -> list[str]:
        """The names of the labelled volumes that have left the pool."""
        index = self.labels.index
        keys = index.volumes.keys() - self.dataset.by_key.keys() - superseded(index, self.dataset)
        return sorted(index.volumes[key].events[-1].name for key in keys)

    @cached_property
    def signed_cases(self) -> int:
        return sum(1 for known in self._present if known.signed(self.labels.classes))

    @cached_property
    def cards(self) -> dict[str, Cards]:
        """The dashboard's lists that follow from the labels alone, by its names for them."""
        lists = CardLists(self.dataset, self.labels)
        return {
            "drafts": lists.drafts(),
            "conflicts": lists.conflicts(),
            "incomplete": lists.incomplete(),
            "skipped_slices": lists.plain(self.labels.index.skipped()),
        }

    @cached_property
    def seconds(self) -> float:
        return sum(seconds for _, seconds in self._times)

    @cached_property
    def seconds_by_round(self) -> list[float | None]:
        """For each round, the median time for the slices which it was the first to learn from."""
        versions = [record.labels_version for record in self.records]
        by_round = defaultdict(list)
        for event, seconds in self._times:
            by_round[bisect_left(versions, event.id)].append(seconds)
        return [median(by_round[row]) if by_round[row] else None for row in range(len(versions))]

    @cached_property
    def authors(self) -> list[Author]:
        counts = Counter[str]()
        latest: dict[str, datetime] = {}
        for event in (history[-1] for known in self._present for history in known.confirmed.values()):
            counts[event.author] += 1
            latest[event.author] = max(event.time, latest.get(event.author, event.time))
        own = defaultdict(list)
        for event, seconds in self._times:
            own[event.author].append(seconds)
        return [
            Author(name=name, slices=count, latest=latest[name], seconds=median(own[name]) if own[name] else None)
            for name, count in counts.most_common()
        ]

    @cached_property
    def _present(self) -> list[VolumeLabels]:
        return [known for key, known in self.labels.index.volumes.items() if key in self.dataset.by_key]

    @cached_property
    def _times(self) -> list[tuple[MaskEvent, float]]:
        """The seconds of each slice that a page timed, with its answer."""
        return [
            (event, entry.seconds)
            for known in self._present
            for event in known.mask_events
            for entry in event.entries.values()
            if entry.seconds is not None
        ]
