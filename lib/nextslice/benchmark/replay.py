"""A study in this process: the shipped `Study`, called as the server's routes call it, with its rounds run inline."""

import io
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from nextslice.arrays import Array, Mask
from nextslice.benchmark.interface import SEGMENTER, Request, StudyClient
from nextslice.dataset.screen import stack
from nextslice.dataset.state import paths
from nextslice.images.formats.files import read_file
from nextslice.images.image import Image
from nextslice.labels.assignments import Assignment
from nextslice.labels.service import Sender
from nextslice.methods import parse_settings
from nextslice.server.page_answers import annotation_of
from nextslice.server.page_params import AnswerParams, Box
from nextslice.server.routes.clicks import Changed, Click, Prepare, answer_click, prepare_clicks
from nextslice.server.routes.presence import JudgedSheet
from nextslice.study import Study
from nextslice.study.model import Shown
from nextslice.study.presence import PresenceSheet
from nextslice.study.progress import TaskStatus
from nextslice.study.scores import MethodScores, RoundView
from nextslice.study.status import Status


class ReplayClient(StudyClient):
    """Opens a study, which runs from entering the context to leaving it.

    Args:
        conf: Its settings, as `--conf` gives them.
        read: Reads an image that is not in the pool.
    """

    def __init__(self, studies: Path, conf: Mapping[str, object], *, read: Callable[[Path], Image] = read_file) -> None:
        # A simulated annotator's labels are meant to be thrown away, so a temporary folder is worth no warning.
        paths.logger.addFilter(_only_errors)
        try:
            self.study = Study(studies, parse_settings(conf), inline=True)
        finally:
            paths.logger.removeFilter(_only_errors)
        self._read = read

    def __enter__(self) -> Self:
        self.study.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.study.close()

    def status(self) -> Status:
        return self.study.dashboard.status()

    def next_request(self, strategy: str = "default") -> Request | None:
        leased = self.study.assignments.next_sample(strategy)
        if not isinstance(leased, Assignment):
            return None
        axis = self.study.images.case(leased.key).volume.axis
        return Request(leased.id, leased.name, axis, leased.slices, leased.round, leased.strategy, leased.reason)

    def requested_parts(self, image: str) -> dict[int, Box]:
        ref = self.study.images.find(image)
        slices = ref.assignment.slices if ref.assignment else ()
        parts = {index: self.study.assignments.requested_part(ref, index) for index in slices}
        return {index: stack.box_of(ref.volume, part) for index, part in parts.items() if part}

    def boxed_classes(self, image: str) -> set[int]:
        numbers = self.study.classes.current.numbers
        return {numbers[key] for key in self.study.questions.boxes_for(self.study.images.find(image))}

    def presence_sheet(self, image: str) -> PresenceSheet:
        return self.study.presence.before(self.study.images.find(image))

    def judge(self, body: JudgedSheet) -> None:
        self.study.presence.answer(body.slices, body.classes, Sender(body.author, body.id))

    def shown(self, image: str, index: int) -> bytes:
        ref = self.study.images.find(image)
        return stack.as_pictures(ref.volume, self.study.masks.of_slices(ref, index, index + 1).mask).tobytes()

    def answer(self, params: AnswerParams, pictures: Mask) -> list[int]:
        ref = self.study.images.find(params.image)
        annotation = annotation_of(ref, params, io.BytesIO(pictures.tobytes()))
        return list(self.study.labels.answer(ref, annotation, Sender(params.author, params.id)).confirmed)

    def prepare_clicks(self, body: Prepare) -> None:
        prepare_clicks(self.study, body)

    def click(self, body: Click) -> Changed:
        return answer_click(self.study, body)

    def infer(self, image: Path, model: str = SEGMENTER) -> Mask:
        shown = self._segment(image, model=None if model == SEGMENTER else model)
        return shown.classes.with_values(shown.mask)

    def embed(self, image: Path) -> list[list[float]]:
        embedded = self._segment(image, embed=True).embedded
        assert embedded
        return embedded.points.tolist()

    def train(self, *, score: bool = True, steps: int | None = None) -> TaskStatus:
        return self.study.rounds.train(steps=steps, score=score, wait=True)

    def score(self, method: str) -> TaskStatus:
        return self.study.rounds.score(method, wait=True)

    def scores(self, method: str) -> MethodScores:
        return self.study.rounds.method_scores(method)

    def round(self, number: int) -> RoundView:
        return self.study.rounds.view(number)

    def overlay(self, kind: str, image: str) -> Array:
        values = self.study.model.overlay(kind, self.study.images.find(image).on_disk())
        return np.rint(255 * values[:, :, 0].T).astype(np.uint8)

    def _segment(self, path: Path, *, embed: bool = False, model: str | None = None) -> Shown:
        image = self._read(path)
        axis = image.layout.grid.slicing_axis(self.study.settings.plane)
        return self.study.model.segment(image, axis, embed=embed, model=model)


def _only_errors(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR
