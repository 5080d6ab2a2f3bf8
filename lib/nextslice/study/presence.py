"""Present or absent, for a sheet of slices at once. A glance at an empty slice costs a third of a request for it."""

import threading
from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache, cached
from pydantic import BaseModel

from nextslice.dataset.cases import SliceId
from nextslice.dataset.settings import Settings
from nextslice.errors import ConflictError
from nextslice.labels.assignments import Assignment, Purpose
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.events import Answer, Event, Presence
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import LATEST_EVENTS
from nextslice.labels.labels import LabelView
from nextslice.labels.service import AnnotationService, Sender
from nextslice.labels.store import Store
from nextslice.rounds.scheduler import Scheduler

PICTURES = 12
FEWEST_PICTURES = 6
FEWEST_EMPTY = 3
SORTS_PICKS = 1 / 3
"""If this share of the latest answers is empty, a look at every pick costs less than asking for the empty ones."""
SORTS_DISPUTED = 1 / 8
"""With this share, the frames on which the two models differ are mostly false alarms that are worth a look."""


class SheetSlice(BaseModel, frozen=True):
    """One picture of a sheet."""

    key: str
    name: str
    index: int


class PresenceSheet(BaseModel, frozen=True):
    """The slices to judge. There are none if no sheet is due."""

    slices: list[SheetSlice] = []
    classes: list[str] = []
    """The ids of the classes that it asks about."""
    is_one_of_many: bool = False
    """Whether the next may follow it at once."""


class Judged(BaseModel, frozen=True):
    """What a person says of one picture."""

    key: str
    index: int
    is_present: bool


class PresenceSheets:
    """An empty picture becomes a rough label. One with a structure is only noted, and may then be asked for."""

    def __init__(self, store: Store, service: AnnotationService, scheduler: Scheduler, settings: Settings) -> None:
        self._store = store
        self._service = service
        self._scheduler = scheduler
        self._is_enabled = settings.asks_rough
        self._disputed_round = 0

    def may_precede(self, ref: ImageRef) -> bool:
        is_for_learning = ref.assignment is not None and ref.assignment.purpose is Purpose.LEARNING
        return bool(self._store.screening.to_judge) or (self._is_enabled and is_for_learning)

    def before(self, ref: ImageRef) -> PresenceSheet:
        """Return the sheet that is worth judging before a request is answered."""
        assignment = ref.assignment
        if not (assignment and self.may_precede(ref)):
            return PresenceSheet()
        labels = self._store.labels.now()
        if to_judge := self._store.screening.to_judge:
            frames = [*assignment.slice_ids, *(SliceId(key, 0) for key in to_judge[:PICTURES])]
            slices = self._unjudged(list(dict.fromkeys(frames)), labels)
        else:
            slices = self._worth_a_look(assignment, labels)
        pictures = [SheetSlice(key=at.key, name=self._store.case(at.key).name, index=at.slice) for at in slices]
        return PresenceSheet(
            slices=pictures[:PICTURES], classes=list(labels.classes.ids), is_one_of_many=bool(to_judge)
        )

    def answer(self, judged: Sequence[Judged], classes: Sequence[str], sender: Sender) -> None:
        """Store what was said of each picture. A glance never replaces anyone's label or draft."""
        if not set(classes) <= self._store.labels.classes.numbers.keys():
            raise ConflictError("The classes have just changed. Nothing was saved.")
        refs = [self._ref(each) for each in judged]
        for ref, each in zip(refs, judged, strict=True):
            self._store_one(ref, each, classes, Sender(sender.author, f"{sender.answer_id} {each.index}"))
        self._scheduler.train_if_due()

    def _worth_a_look(self, assignment: Assignment, labels: LabelView) -> list[SliceId]:
        latest = _latest_answers(labels)
        empty = sum(latest.values())
        if empty < FEWEST_EMPTY:
            return []
        slices = []
        if empty >= SORTS_PICKS * len(latest) and self._unjudged(assignment.slice_ids, labels):
            slices = self._unjudged(self._coming(assignment), labels)
        elif empty >= SORTS_DISPUTED * len(latest):
            slices = self._unjudged(self._disputed(), labels)
        return slices if len(slices) >= FEWEST_PICTURES else []

    def _ref(self, judged: Judged) -> ImageRef:
        case = self._store.case(judged.key)
        ref = ImageRef(case.name, case.volume, case)
        ref.check_slice(judged.index)
        return ref

    def _store_one(self, ref: ImageRef, judged: Judged, classes: Sequence[str], sender: Sender) -> None:
        def add() -> Event | None:
            if not self._unjudged([SliceId(judged.key, judged.index)], self._store.labels.now()):
                return None
            if judged.is_present:
                return self._service.add(Presence, ref, sender, slices=(judged.index,))
            blank = {judged.index: np.zeros(ref.volume.plane_shape, np.uint8)}
            answers = {judged.index: SliceAnswer(is_rough=True)}
            return self._service.save(ref, Annotation(blank, classes, classes, answers), sender)

        self._service.once(ref, sender, add)

    def _coming(self, assignment: Assignment) -> list[SliceId]:
        """The request's slices, the others that its holder has, and the strategy's next picks."""
        held = [each for each in self._store.assignments.live(Purpose.LEARNING) if each.holder == assignment.holder]
        selection = self._scheduler.state.selection
        strategy = selection.stand_ins(assignment.strategy)[0]
        while len(selection.ready(strategy)) < PICTURES and selection.fill(strategy, at_least=PICTURES):
            pass
        picks = [pick.slice_id for pick in selection.ready(strategy)]
        return list(dict.fromkeys([*assignment.slice_ids, *(at for each in held for at in each.slice_ids), *picks]))

    def _disputed(self) -> list[SliceId]:
        """Once a round. In a volume they would be a structure's ends, which a small picture cannot settle."""
        record = self._scheduler.state.record
        if not (record and record.teaching) or record.number == self._disputed_round:
            return []
        self._disputed_round = record.number
        by_key = self._store.dataset.by_key
        leased = self._store.assignments.leased()
        disputed = (at for at in record.teaching.disputed if at.key in by_key and at not in leased)
        return [at for at in disputed if by_key[at.key].volume.slices == 1]

    def _unjudged(self, slices: Sequence[SliceId], labels: LabelView) -> list[SliceId]:
        def is_open(at: SliceId) -> bool:
            known = labels.index.of(at.key)
            is_begun = at.slice in known.present or at.slice in known.drafts
            return not (is_begun or known.is_test_case or labels.index.is_closed(at))

        return [at for at in slices if at.key in self._store.dataset.by_key and is_open(at)]


def _latest_answers(labels: LabelView) -> dict[SliceId, bool]:
    """Return the slices that were last answered for or judged, each with whether it was empty."""
    found: dict[SliceId, bool] = {}
    for event in labels.index.latest_events:
        if isinstance(event, Presence):
            found = {SliceId(event.volume.key, index): False for index in event.slices} | found
        elif isinstance(event, Answer) and len(event.confirmed) <= PICTURES:
            whole = [index for index in event.confirmed if index not in event.regions]
            found = {SliceId(event.volume.key, index): _is_blank(labels, event, index) for index in whole} | found
        if len(found) >= LATEST_EVENTS:
            break
    return found


@cached(
    LRUCache(8 * LATEST_EVENTS), key=lambda labels, event, index: (event.id, event.time, index), lock=threading.Lock()
)
def _is_blank(labels: LabelView, event: Answer, index: int) -> bool:
    return not labels.pixels(event, index).any()
