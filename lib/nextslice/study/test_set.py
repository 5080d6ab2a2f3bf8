"""Locking cases away as a test set, patient by patient. `ValidationSplit` then keeps every model from them."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from nextslice.dataset.cases import Case, Dataset
from nextslice.dataset.settings import Settings
from nextslice.errors import ConflictError, UserError
from nextslice.images.formats.files import split_suffix
from nextslice.labels.events import SplitMark
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import LabelIndex
from nextslice.labels.patients import Patients
from nextslice.labels.service import AnnotationService, Sender
from nextslice.labels.store import Store
from nextslice.rounds.scheduler import Scheduler

logger = logging.getLogger(__name__)

SETTINGS = Sender("settings")


class TestSet:
    """Opening it marks the cases that the settings ask for."""

    def __init__(self, store: Store, service: AnnotationService, scheduler: Scheduler, settings: Settings) -> None:
        self._store = store
        self._service = service
        self._scheduler = scheduler
        self._settings = settings
        self._lock = threading.RLock()
        self._seen: Dataset | None = None
        self._is_starting = True
        self._check_names()
        self._follow_blindness()
        self.update()
        self._is_starting = False

    def mark(self, ref: ImageRef, sender: Sender, *, is_test: bool) -> list[str]:
        """Put a case and its patient's others into the test set, or take them out. Returns their names."""
        dataset = self._store.dataset
        patient = Patients.of(dataset).volumes_with(ref.on_disk().volume.key)

        def change() -> None:
            if is_test and (learnt := self._learnt(patient)):
                raise ConflictError(_too_late(ref.name, learnt))
            if not is_test and not self._named(dataset).isdisjoint(patient):
                raise ConflictError(f"The setting test_cases names {ref.name} or its patient. Take it out there first.")
            self._store_marks(patient, sender, is_test=is_test)

        with self._lock:
            self._service.once(ref, Sender(sender.author), change)
        if is_test:
            self._restart_round()
        return [dataset.by_key[key].name for key in patient]

    def update(self) -> None:
        """Mark the cases that have come since the last scan, as their patients and the settings call for."""
        with self._lock:
            dataset = self._store.dataset
            if dataset is self._seen:
                return
            before = self._store.labels.index.latest
            for patient in self._wanted(dataset):
                self._store_marks(patient, SETTINGS, is_test=True)
            self._seen = dataset
        if self._store.labels.index.latest > before:
            self._restart_round()

    def _wanted(self, dataset: Dataset) -> Iterator[Sequence[str]]:
        locked = self._store.split.test_cases | self._named(dataset)
        share = self._settings.test_share
        if not (locked or share):
            return
        patients = Patients.of(dataset).groups
        chosen = [patient for patient in patients if not locked.isdisjoint(patient)]
        if share:
            count = min(max(1, round(share * len(patients))), len(patients) - 1)
            # A key is a hash, so nobody chooses, and the files' names and order do not matter.
            others = sorted((patient for patient in patients if locked.isdisjoint(patient)), key=lambda p: p[0][8:])
            chosen += islice(filter(self._is_undecided, others), max(0, count - len(chosen)))
            if len(chosen) < count:
                logger.warning("The test set lacks %d patient(s): no other is new to the model", count - len(chosen))
        yield from (patient for patient in chosen if not self._learnt(patient))

    def _is_undecided(self, patient: Sequence[str]) -> bool:
        """Whether a patient is free to be drawn. One that a person has taken out of the test set is not."""
        events = (event for key in patient for event in self._store.labels.index.of(key).events)
        return not (any(isinstance(event, SplitMark) for event in events) or self._learnt(patient))

    def _learnt(self, patient: Sequence[str]) -> str | None:
        """Return the name of one of these cases that a model has learnt from, or was validated on."""
        state = self._scheduler.state
        experience = state.predictor.card.experience if state.predictor else None
        # Older rounds kept no record. One that learnt without masks has seen every image.
        has_seen_all = bool(state.record and not experience and self._store.screening.rounds_without_masks)
        for key in patient:
            known = self._store.labels.index.of(key)
            if self._is_starting and known.for_training:  # a running study learns from a label at once
                learnt_until = state.record.labels_version if state.record else 0
                known = LabelIndex().after(*(event for event in known.events if event.id <= learnt_until)).of(key)
            is_on_record = has_seen_all or (experience is not None and experience.has_learnt_from(key))
            if known.for_training or (is_on_record and not known.is_test_case):
                return self._store.dataset.by_key[key].name
        return None

    def _store_marks(self, keys: Sequence[str], sender: Sender, *, is_test: bool) -> None:
        is_blind = is_test and self._settings.test_blind
        for key in keys:
            known = self._store.labels.index.of(key)
            if known.is_test_case != is_test:
                self._add(key, sender, is_test=is_test, is_blind=is_blind)

    def _add(self, key: str, sender: Sender, *, is_test: bool, is_blind: bool) -> None:
        case = self._store.case(key)
        ref = ImageRef(case.name, case.volume, case)
        self._service.add(SplitMark, ref, Sender(sender.author), is_test=is_test, is_blind=is_blind)

    def _follow_blindness(self) -> None:
        for key, known in self._store.labels.index.volumes.items():
            is_open = known.is_test_case and key in self._store.dataset.by_key and not known.signature
            if is_open and known.hides_prediction != self._settings.test_blind:
                self._add(key, SETTINGS, is_test=True, is_blind=self._settings.test_blind)

    def _named(self, dataset: Dataset) -> set[str]:
        cases = (_case_named(name, dataset) for name in self._settings.test_names)
        return {case.volume.key for case in cases if case}

    def _check_names(self) -> None:
        dataset = self._store.dataset
        marked = {known.events[-1].name for known in self._store.labels.index.volumes.values() if known.is_test_case}
        for name in self._settings.test_names:
            if case := _case_named(name, dataset):
                if learnt := self._learnt(Patients.of(dataset).volumes_with(case.volume.key)):
                    raise UserError(f"--conf test_cases: {_too_late(case.name, learnt)}")
            elif not (name in marked or self._store.pacs_cache):  # a PACS's series arrive later
                hint = f" For a share, write {name}%." if name.isdecimal() else ""
                raise UserError(f"--conf test_cases: there is no case {name!r}.{hint}")

    def _restart_round(self) -> None:
        """A round that is under way may be teaching itself on a case that has just been locked."""
        for task in self._scheduler.active:
            if task.job and task.job.train and not task.stop.is_set():
                self._scheduler.stop(task)
                with suppress(ConflictError):
                    self._scheduler.train(steps=task.steps, score=task.score)


def _too_late(name: str, learnt: str) -> str:
    source = "it" if learnt == name else f"{learnt}, of the same patient"
    return f"{name} cannot be a test case, as a model has learnt from {source}."


def _case_named(name: str, dataset: Dataset) -> Case | None:
    return dataset.by_name.get(name) or dataset.by_name.get(split_suffix(name)[0])
