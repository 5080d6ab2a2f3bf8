"""What the dashboard shows."""

from pydantic import BaseModel

from nextslice.dataset.cases import SliceId
from nextslice.labels.store import Store
from nextslice.rounds.method import Method
from nextslice.rounds.records import Round
from nextslice.rounds.scheduler import Scheduler
from nextslice.study.cards import CardLists, Cards
from nextslice.study.status import Status
from nextslice.study.tally import Author, Tally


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
    questions: list[str]
    """What is asked for each class, and why."""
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


def overview(
    summary: Status,
    tally: Tally,
    store: Store,
    scheduler: Scheduler,
    method: Method,
    proposals: list[str],
    questions: list[str],
) -> Overview:
    """Gather what the dashboard shows."""
    state = scheduler.state
    labels = tally.labels
    pseudo = method.pseudo_labelled(store, state)
    scores = state.selection.scores
    cards = CardLists(tally.dataset, labels)

    record = state.record
    issues = []
    if state.predictor and record and record.assessment and record.class_edition == labels.classes.edition:
        issues = record.assessment.issues
    return Overview(
        status=summary,
        questions=questions,
        has_classes=store.labels.has_classes,
        signed_cases=tally.signed_cases,
        progress=_progress(summary, scheduler),
        model=state.number if state.predictor else None,
        choices=list(state.predictor.card.choices.values()) if state.predictor else [],
        proposals=proposals,
        labels_version=labels.index.latest,
        classes_revision=labels.classes.revision,
        map_edition=f"{state.number} {len(scores.slices)}" if "umap" in scores.arrays else None,
        overlays=[Overlay(kind=kind, title=title) for kind, title in method.overlays(state).items()],
        authors=tally.authors,
        labelling_seconds=tally.seconds,
        rounds=list(map(_summary, tally.records, tally.seconds_by_round)),
        queue=cards.queue(state.selection.upcoming(summary.strategy), set(pseudo)),
        suspects=cards.suspects(issues),
        pseudo_labels=cards.plain(SliceId(key, 0) for key in pseudo),
        **tally.cards,
    )


def _progress(summary: Status, scheduler: Scheduler) -> float | None:
    """Return how far the reading of the images has come, or else the worker's stage."""
    if summary.unread_images:
        return summary.volumes / (summary.volumes + summary.unread_images)
    if active := scheduler.active:
        return active[0].report.done / max(1, active[0].report.total)
    return None


def _summary(record: Round, seconds_a_slice: float | None) -> RoundSummary:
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
        seconds_a_slice=seconds_a_slice,
        setback=record.regression_warning,
    )
