"""What the dashboard shows."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from statistics import median

from pydantic import BaseModel

from nextslice.dataset.cases import SliceId
from nextslice.labels.events import MaskEvent
from nextslice.labels.index import VolumeLabels
from nextslice.labels.store import Store
from nextslice.rounds.method import Method
from nextslice.rounds.records import Round
from nextslice.rounds.scheduler import Scheduler
from nextslice.study.cards import CardLists, Cards
from nextslice.study.status import Status

Times = Sequence[tuple[MaskEvent, float]]
"""The seconds of each slice that a page timed, with its answer."""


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
    has_classes: bool
    signed_cases: int
    progress: float | None
    model: int | None
    choices: list[str]
    """What was chosen for the model, and why."""
    proposals: list[str]
    """Which masks come from proposals, and why."""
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


def overview(summary: Status, store: Store, scheduler: Scheduler, method: Method, proposals: list[str]) -> Overview:
    """Gather what the dashboard shows."""
    state = scheduler.state
    dataset = store.dataset
    labels = store.labels.now()
    present = [known for key, known in labels.index.volumes.items() if key in dataset.by_key]
    pseudo = method.pseudo_labelled(store, state)
    scores = state.selection.scores
    cards = CardLists(dataset, labels)

    record = state.record
    issues = []
    if state.predictor and record and record.assessment and record.class_edition == labels.classes.edition:
        issues = record.assessment.issues
    times = [
        (event, entry.seconds)
        for known in present
        for event in known.mask_events
        for entry in event.entries.values()
        if entry.seconds is not None
    ]
    return Overview(
        status=summary,
        has_classes=store.labels.has_classes,
        signed_cases=sum(1 for known in present if known.signed(labels.classes)),
        progress=_progress(summary, scheduler),
        model=state.number if state.predictor else None,
        choices=list(state.predictor.card.choices.values()) if state.predictor else [],
        proposals=proposals,
        labels_version=labels.index.latest,
        classes_revision=labels.classes.revision,
        map_edition=f"{state.number} {len(scores.slices)}" if "umap" in scores.arrays else None,
        overlays=[Overlay(kind=kind, title=title) for kind, title in method.overlays(state).items()],
        authors=_authors(present, times),
        labelling_seconds=sum(seconds for _, seconds in times),
        rounds=_summaries(state.records, times),
        queue=cards.queue(state.selection.upcoming(summary.strategy), set(pseudo)),
        drafts=cards.drafts(),
        conflicts=cards.conflicts(),
        incomplete=cards.incomplete(),
        suspects=cards.suspects(issues),
        pseudo_labels=cards.plain(SliceId(key, 0) for key in pseudo),
        skipped_slices=cards.plain(labels.index.skipped()),
    )


def _progress(summary: Status, scheduler: Scheduler) -> float | None:
    """Return how far the reading of the images has come, or else the worker's stage."""
    if summary.unread_images:
        return summary.volumes / (summary.volumes + summary.unread_images)
    if active := scheduler.active:
        return active[0].report.done / max(1, active[0].report.total)
    return None


def _summaries(records: Sequence[Round], times: Times) -> list[RoundSummary]:
    versions = [record.labels_version for record in records]
    by_round = defaultdict(list)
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
    counts = Counter[str]()
    latest: dict[str, datetime] = {}
    for event in (history[-1] for known in volumes for history in known.confirmed.values()):
        counts[event.author] += 1
        latest[event.author] = max(event.time, latest.get(event.author, event.time))
    own = defaultdict(list)
    for event, seconds in times:
        own[event.author].append(seconds)
    return [
        Author(name=name, slices=count, latest=latest[name], seconds=median(own[name]) if own[name] else None)
        for name, count in counts.most_common()
    ]
