"""The dashboard's lists of slices. A list may hold the whole pool, so only its first cards are described."""

from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from nextslice.dataset.cases import Case, Dataset, SliceId
from nextslice.labels.events import MaskEvent
from nextslice.labels.labels import LabelView
from nextslice.rounds.estimate.label_issues import LabelIssue, in_words
from nextslice.rounds.records import Pick

SHOWN_CARDS = 24
T = TypeVar("T")
Details = dict[str, Any]
"""Some fields of a card."""


class Card(BaseModel, frozen=True):
    """One slice in a list. Each list fills in the further fields that it has a use for."""

    key: str
    slice: int
    volume: str
    title: str
    is_frame: bool
    volume_version: int = 0
    """The id of its volume's newest label event, by which a page knows that a picture is out of date."""
    reason: str | None = None
    strategy: str | None = None
    pseudo_label: bool = False
    version: int | None = None
    author: str | None = None
    replaces: bool = False
    missing: list[str] = []

    @classmethod
    def of(cls, case: Case, index: int, **details: Any) -> Self:
        return cls(
            key=case.volume.key,
            slice=index,
            volume=case.name,
            title=case.display.title,
            is_frame=case.volume.slices == 1,
            **details,
        )


class Cards(BaseModel, frozen=True):
    """A list's length, and its first slices."""

    count: int
    first: list[Card]


class CardLists:
    """Makes each list. Slices whose image has left the pool are on none."""

    def __init__(self, dataset: Dataset, labels: LabelView) -> None:
        self._by_key = dataset.by_key
        self._labels = labels

    def plain(self, slices: Iterable[SliceId]) -> Cards:
        return self._cards(((at, None) for at in slices), lambda at, _: {})

    def queue(self, picks: Iterable[Pick], pseudo_labelled: set[str]) -> Cards:
        def describe(at: SliceId, pick: Pick) -> Details:
            return {"reason": pick.reason, "strategy": pick.strategy, "pseudo_label": at.key in pseudo_labelled}

        return self._cards(((pick.slice_id, pick) for pick in picks), describe)

    def drafts(self) -> Cards:
        """The newest come first."""

        def describe(at: SliceId, event: MaskEvent) -> Details:
            return {"version": event.id, "author": event.author, "replaces": self._labels.index.is_confirmed(at)}

        drafts = [
            (SliceId(key, index), history[-1])
            for key, known in self._labels.index.volumes.items()
            for index, history in known.drafts.items()
        ]
        return self._cards(sorted(drafts, key=lambda draft: (-draft[1].id, draft[0])), describe)

    def conflicts(self) -> Cards:
        conflicts = (
            (SliceId(key, index), event)
            for key, known in self._labels.index.volumes.items()
            for index, events in known.conflicts.items()
            for event in events
        )
        return self._cards(conflicts, lambda at, event: {"version": event.id, "author": event.author})

    def incomplete(self) -> Cards:
        """The confirmed slices that say nothing about some class."""
        names = self._labels.classes.names
        found = ((SliceId(key, index), missing) for key, index, missing in self._labels.missing_classes())
        return self._cards(found, lambda at, missing: {"missing": [names[number - 1] for number in sorted(missing)]})

    def suspects(self, issues: Iterable[LabelIssue]) -> Cards:
        """The labels that a round has doubts about, unless someone has answered for them since."""
        index = self._labels.index

        def is_unchanged(issue: LabelIssue) -> bool:
            history = index.of(issue.key).confirmed.get(issue.slice)
            return history is not None and history[-1].id == issue.version

        def describe(at: SliceId, issue: LabelIssue) -> Details:
            return {"reason": in_words(issue, self._labels.classes.names), "author": index.supervision(at).author}

        return self._cards(((issue.slice_id, issue) for issue in issues if is_unchanged(issue)), describe)

    def _cards(self, found: Iterable[tuple[SliceId, T]], describe: Callable[[SliceId, T], Details]) -> Cards:
        present = [(at, item) for at, item in found if at.key in self._by_key]
        first = []
        for at, item in present[:SHOWN_CARDS]:
            version = self._labels.index.of(at.key).version
            first.append(Card.of(self._by_key[at.key], at.slice, volume_version=version, **describe(at, item)))
        return Cards(count=len(present), first=first)
