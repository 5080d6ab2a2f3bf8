"""What the dashboard shows."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from statistics import median
from typing import Any, Self

from pydantic import BaseModel

from nextslice.dataset.cases import Case, SliceId
from nextslice.labels.events import MaskEvent
from nextslice.labels.index import VolumeLabels
from nextslice.labels.store import Store
from nextslice.rounds.estimate.label_issues import in_words
from nextslice.rounds.method import Method
from nextslice.rounds.records import Round
from nextslice.rounds.scheduler import Scheduler
from nextslice.study.status import Status

SHOWN_CARDS = 24
Times = Sequence[tuple[MaskEvent, float]]
"""The seconds of each slice that a page timed, with its answer."""


class Card(BaseModel, frozen=True):
    """One slice in a list. Each list fills in the further fields that it has a use for."""

    key: str
    slice: int
    volume: str
    title: str
    is_frame: bool
    reason: str | None = None
    strategy: str | None = None
    pseudo_label: bool = False
    version: int | None = None
    author: str | None = None
    replaces: bool = False
    missing: list[str] = []

    @classmethod
    def of(cls, case: Case, index: int, **about: Any) -> Self:
        names = {"key": case.volume.key, "volume": case.name, "title": case.display.title}
        return cls.model_validate(names | {"slice": index, "is_frame": case.volume.slices == 1} | about)


class Cards(BaseModel, frozen=True):
    """A list's length, and its first slices."""

    count: int
    first: list[Card]


class Author(BaseModel, frozen=True):
    """A slice counts for whoever answered for it last."""

    name: str
    slices: int
    latest: datetime
    seconds: float | None
    """The median time for a slice, over those that a page timed."""


class RoundSummary(BaseModel, frozen=True):
    """One point of the learning curve."""

    number: int
    training_slices: int
    estimated_dice: float | None
    low: float | None
    high: float | None
    validation_dice: float | None
    loss: float
    seconds: float
    seconds_a_slice: float | None
    """The median time that people spent on the slices which this round was the first to learn from."""
    setback: str | None


class Overlay(BaseModel, frozen=True):
    """A map of the method's that a preview can show."""

    kind: str
    title: str


class Overview(BaseModel, frozen=True):
    """Everything on the dashboard but the map and the classes."""

    status: Status
    progress: float | None
    model: int | None
    choices: list[str]
    """What was chosen for the model, and why."""
    labels_version: int
    classes_revision: int
    map_edition: str | None
    overlays: list[Overlay]
    authors: list[Author]
    labelling_seconds: float
    rounds: list[RoundSummary]
    queue: Cards
    drafts: Cards
    conflicts: Cards
    incomplete: Cards
    suspects: Cards
    pseudo_labels: Cards
    skipped_slices: Cards


def overview(summary: Status, store: Store, scheduler: Scheduler, method: Method) -> Overview:
    """Gather what the dashboard shows."""
    active = scheduler.active
    state = scheduler.state
    by_key = store.dataset.by_key
    labels = store.labels.now()
    present = {key: known for key, known in labels.index.volumes.items() if key in by_key}
    pseudo = method.pseudo_labelled(store, state)
    scores = state.selection.scores

    def cards(found: Iterable[tuple[SliceId, dict[str, Any]]]) -> Cards:
        rows = [(by_key[at.key], at, about) for at, about in found if at.key in by_key]
        first = [Card.of(case, at.slice, **about) for case, at, about in rows[:SHOWN_CARDS]]
        return Cards(count=len(rows), first=first)

    drafts = [(SliceId(key, i), history[-1]) for key, known in present.items() for i, history in known.drafts.items()]
    progress = active[0].report.done / max(1, active[0].report.total) if active else None
    record = state.record if state.predictor else None
    is_current = record and record.class_edition == labels.classes.edition
    issues = record.assessment.issues if record and record.assessment and is_current else []
    times = [
        (event, entry.seconds)
        for known in present.values()
        for event in known.mask_events
        for entry in event.entries.values()
        if entry.seconds is not None
    ]
    return Overview(
        status=summary,
        progress=summary.volumes / (summary.volumes + summary.unread_images) if summary.unread_images else progress,
        model=state.number if state.predictor else None,
        choices=list(state.predictor.card.choices.values()) if state.predictor else [],
        labels_version=labels.index.latest,
        classes_revision=labels.classes.revision,
        map_edition=f"{state.number} {len(scores.slices)}" if "umap" in scores.arrays else None,
        overlays=[Overlay(kind=kind, title=title) for kind, title in method.overlays(state).items()],
        authors=_authors(present.values(), times),
        labelling_seconds=sum(seconds for _, seconds in times),
        rounds=_summaries(state.records, times),
        queue=cards(
            (pick.slice_id, {"reason": pick.reason, "strategy": pick.strategy, "pseudo_label": pick.key in pseudo})
            for pick in state.selection.upcoming(summary.strategy)
        ),
        drafts=cards(
            (at, {"version": event.id, "author": event.author, "replaces": labels.index.is_confirmed(at)})
            for at, event in sorted(drafts, key=lambda draft: (-draft[1].id, draft[0]))
        ),
        conflicts=cards(
            (SliceId(key, index), {"version": event.id, "author": event.author})
            for key, known in present.items()
            for index, events in known.conflicts.items()
            for event in events
        ),
        incomplete=cards(
            (SliceId(key, index), {"missing": [labels.classes.names[number - 1] for number in sorted(missing)]})
            for key, index, missing in labels.missing_classes()
        ),
        suspects=cards(
            (
                issue.slice_id,
                {"reason": in_words(issue, labels.classes.names), "author": history[-1].author},
            )
            for issue in issues
            if (history := labels.index.of(issue.key).confirmed.get(issue.slice)) and history[-1].id == issue.version
        ),
        pseudo_labels=cards((SliceId(key, 0), {}) for key in pseudo),
        skipped_slices=cards((at, {}) for at in labels.index.skipped()),
    )


def _summaries(records: Sequence[Round], times: Times) -> list[RoundSummary]:
    versions, by_round = [record.labels_version for record in records], defaultdict(list)
    for event, seconds in times:
        by_round[bisect_left(versions, event.id)].append(seconds)
    return [_summary(record, by_round[row]) for row, record in enumerate(records)]


def _summary(record: Round, times: Sequence[float]) -> RoundSummary:
    found = record.assessment.estimate.range if record.assessment else None
    return RoundSummary(
        number=record.number,
        training_slices=record.training_slices,
        estimated_dice=record.estimated_dice,
        low=found.low if found else None,
        high=found.high if found else None,
        validation_dice=record.validation_dice,
        loss=record.loss,
        seconds=sum(record.seconds.values()),
        seconds_a_slice=median(times) if times else None,
        setback=record.regression_warning,
    )


def _authors(volumes: Iterable[VolumeLabels], times: Times) -> list[Author]:
    counts, latest = Counter[str](), dict[str, datetime]()
    for event in (history[-1] for known in volumes for history in known.confirmed.values()):
        counts[event.author] += 1
        latest[event.author] = max(event.time, latest.get(event.author, event.time))
    own = {name: [seconds for event, seconds in times if event.author == name] for name in counts}
    return [
        Author(name=name, slices=count, latest=latest[name], seconds=median(own[name]) if own[name] else None)
        for name, count in counts.most_common()
    ]
