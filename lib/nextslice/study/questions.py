"""What the study asks for each class: a box, which gives a rough label, or an exact outline."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from statistics import median

import numpy as np
from pydantic import TypeAdapter, ValidationError

from nextslice.arrays import Array
from nextslice.dataset.cases import SliceId
from nextslice.dataset.screen.stack import as_pictures
from nextslice.dataset.settings import Settings
from nextslice.durable import write_text
from nextslice.errors import ConflictError
from nextslice.images.region import Region
from nextslice.interaction.box_trials import BoxTrial, try_boxes
from nextslice.interaction.encoder import Encoder
from nextslice.interaction.questions import Question, choose_question
from nextslice.interaction.views import View
from nextslice.labels.assignments import Purpose
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.labels import LabelView
from nextslice.labels.store import Store
from nextslice.rounds.scheduler import Scheduler
from nextslice.study.click_examples import SEARCHED_LABELS, newest_first
from nextslice.study.images import StudyImages

TRIALS = 12
"""For each class, on the newest exact labels that show it."""
Trials = dict[str, dict[str, BoxTrial]]
"""By class id, and then by a name for the label."""
KEPT_TRIALS = TypeAdapter(Trials)


class Questions:
    """SAM's thread makes the trials, while someone is clicking. Requests only look up what that has left."""

    def __init__(self, store: Store, scheduler: Scheduler, images: StudyImages, settings: Settings) -> None:
        self._store = store
        self._scheduler = scheduler
        self._images = images
        self._is_enabled = settings.asks_rough and settings.sam
        self._file = store.folder / "cache" / "box-trials.json"
        self._lock = threading.Lock()
        self._tried_at: object = None
        self._trials: Trials = {}
        with suppress(FileNotFoundError, ValidationError):
            self._trials = KEPT_TRIALS.validate_json(self._file.read_bytes())

    @property
    def boxes(self) -> list[str]:
        """The ids of the classes for which a box is enough."""
        return [key for key, question in self._by_class().items() if question.takes_box]

    def boxes_for(self, ref: ImageRef) -> list[str]:
        """The same for one request. Whatever tests the model or finishes a case is exact."""
        return self.boxes if ref.assignment and ref.assignment.purpose is Purpose.LEARNING else []

    def is_single(self, class_id: str) -> bool:
        """Return whether a slice that shows a class usually shows one structure of it."""
        trials = self._trials.get(class_id, {}).values()
        return bool(trials) and median(trial.boxes for trial in trials) < 2

    def in_words(self) -> list[str]:
        """Say what is asked for each class, and why."""
        classes = self._store.labels.classes
        return [
            f"{classes.get(key).name}: {'a box' if question.takes_box else 'an exact outline'}. {question.why}"
            for key, question in self._by_class().items()
        ]

    def try_new_labels(self, encoder: Encoder) -> None:
        """Have boxes tried on the exact labels that have come since the last time."""
        labels = self._store.labels.now()
        now = (labels.index.latest, labels.classes.revision)
        with self._lock:
            if self._is_enabled and now != self._tried_at:
                self._tried_at = now
                encoder.when_idle("box trials", self._trying(encoder, labels))

    def _by_class(self) -> dict[str, Question]:
        if not self._is_enabled:
            return {}
        record = self._scheduler.state.record
        agreement = record.agreement if record else {}
        return {
            key: choose_question(list(self._trials.get(key, {}).values()), agreement.get(key))
            for key in self._store.labels.classes.ids
        }

    def _trying(self, encoder: Encoder, labels: LabelView) -> Iterator[None]:
        trials: Trials = {key: {} for key in labels.classes.ids}
        in_pool = (at for at in newest_first(labels) if at.key in self._store.dataset.by_key)
        for at in [at for at in in_pool if labels.index.supervision(at).can_test][:SEARCHED_LABELS]:
            label, _ = labels.taught(at)
            for number, key in enumerate(labels.classes.ids, 1):
                inside = labels.classes.pixels_of(label, number)
                if len(trials[key]) < TRIALS and inside.any():
                    name = f"{at.key} {at.slice} {zlib.crc32(np.packbits(inside).tobytes())}"
                    with suppress(ConflictError):  # its file has just changed
                        known = self._trials.get(key, {}).get(name)
                        trials[key][name] = known or self._trial(encoder, at, inside, zlib.crc32(name.encode()))
                    yield
        if trials != self._trials:
            self._trials = trials
            write_text(self._file, KEPT_TRIALS.dump_json(trials).decode())

    def _trial(self, encoder: Encoder, at: SliceId, inside: Array, seed: int) -> BoxTrial:
        case = self._store.case(at.key)
        picture = self._images.picture(case, at.slice)
        decode = partial(encoder.decoder(None).decode, encoder.encoded(View(picture, Region.whole(picture.shape))))
        return try_boxes(as_pictures(case.volume, inside), decode, np.random.default_rng(seed))
