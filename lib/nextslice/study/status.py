"""How a study stands: its counts, what the worker is doing, and the advice on stopping."""

import os
from collections.abc import Callable
from dataclasses import replace

from pydantic import BaseModel

from nextslice.dataset.settings import Settings
from nextslice.images.source import Skipped
from nextslice.labels.store import Store
from nextslice.rounds.estimate.advice import Advice, Adviser
from nextslice.rounds.messages import Setup
from nextslice.rounds.method import Method
from nextslice.rounds.scheduler import Scheduler
from nextslice.rounds.state import RoundState
from nextslice.study.progress import in_words
from nextslice.study.tally import Tally


class SkippedFile(BaseModel, frozen=True):
    """A file that is left out."""

    file: str
    reason: str


class Status(BaseModel, frozen=True):
    """The reply of `GET /nextslice/status`."""

    confirmed_slices: int
    rough_slices: int
    """Of the confirmed ones."""
    draft_slices: int
    flagged_slices: int
    skipped_slices: int
    total_slices: int
    volumes: int
    unread_images: int
    """Found in the folder, and not yet part of the pool."""
    labelled_volumes_gone: list[str]
    round: int
    suggestions: int = 0
    """Counts up whenever the quick model has new outlines."""
    learnt_slices: int
    """How many labels the suggestions know of: the network's, or the quick model's if it has a say."""
    boxes: list[str] = []
    """The ids of the classes for which the pages ask for a box."""
    busy: bool
    worker_ready: bool
    activity: str
    error: str | None
    advice: Advice
    skipped: list[SkippedFile]
    classes: tuple[str, ...]
    classes_revision: int
    strategy: str
    recipe: str
    batch_size: int
    device: str
    pid: int
    state_dir: str

    def brief(self) -> "Status":
        """Return it without the lists that grow with the study. An editor polls for this."""
        lists = {"classes": (), "skipped": [], "labelled_volumes_gone": [], "advice": replace(self.advice, classes=())}
        return self.model_copy(update=lists)


def status(
    tally_now: Callable[[], Tally],
    store: Store,
    scheduler: Scheduler,
    method: Method,
    setup: Setup,
    skipped: list[Skipped],
) -> Status:
    """Describe how the study stands."""
    settings = setup.settings
    active = scheduler.active  # first: once it is idle, all below is final
    history = scheduler.history
    unread = store.catalog.unread
    state = scheduler.state
    tally = tally_now()
    dataset = tally.dataset
    labels = tally.labels
    last = active[0] if active else history[-1] if history else None
    failure = last.report.message if last and last.report.status == "ERROR" else None
    problems = [failure or state.problem, store.pacs_cache.problem if store.pacs_cache else None]
    activity = in_words(last, method) if last else "Waiting for labels."
    if unread:
        activity = f"Reading the images: {len(dataset.cases)} of {len(dataset.cases) + unread}"
    return Status(
        **tally.slices,
        total_slices=dataset.total_slices,
        volumes=len(dataset.cases),
        unread_images=unread,
        labelled_volumes_gone=tally.gone,
        round=state.number,
        learnt_slices=state.record.training_slices if state.record else 0,
        busy=bool(active or unread),
        worker_ready=scheduler.is_worker_ready,
        activity=activity,
        error=" ".join(filter(None, problems)) or None,
        advice=_advice(store, settings, state),
        skipped=[SkippedFile(file=each.file, reason=each.reason) for each in skipped],
        classes=labels.classes.names,
        classes_revision=labels.classes.revision,
        strategy=settings.strategy,
        recipe=settings.recipe,
        batch_size=settings.batch_size,
        device=setup.device,
        pid=os.getpid(),
        state_dir=str(store.folder),
    )


def _advice(store: Store, settings: Settings, state: RoundState) -> Advice:
    classes = store.labels.classes
    record = state.record
    adviser = Adviser(classes.names, settings.batch_size, settings.target_dice)
    if not state.predictor:
        return adviser.advise([])
    learnt = state.predictor.classes_with_examples(classes)
    advice = adviser.advise([])
    if record and record.assessment:
        afresh = "so the estimate starts afresh. Go on."
        if record.class_edition != classes.edition:
            advice = adviser.without_estimate(f"The classes have changed, {afresh}")
        elif not (store.catalog.unread or record.assessment.evidence.fits(store.dataset.by_key)):
            advice = adviser.without_estimate(f"Many images have come or gone, {afresh}")
        else:
            estimates = [each.assessment.estimate for each in state.records if each.assessment]
            advice = adviser.advise(estimates, record.validation_dice)
    if unseen := [name for number, name in enumerate(classes.names, 1) if number not in learnt]:
        message = f"The model has no example of {' or '.join(unseen)} yet. Label a slice that shows one."
        return replace(adviser.without_estimate(message), classes=advice.classes)
    return advice
