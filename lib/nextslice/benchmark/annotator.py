"""A simulated annotator, who knows the ground truth and answers as someone in the pages does."""

import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Array, Mask
from nextslice.benchmark.cases import Case
from nextslice.benchmark.interface import Request, ServerError, StudyClient
from nextslice.benchmark.robot import Robot
from nextslice.benchmark.rough_robot import answer_roughly, sees_structure
from nextslice.images.slicing import Slicing, turned
from nextslice.server.page_params import AnsweredSlice, AnswerParams, Box
from nextslice.server.routes.presence import JudgedSheet
from nextslice.strategies.effort import Effort
from nextslice.study.presence import Judged

AUTHOR = "simulated annotator"
REMEMBERED_MASKS = 32


@dataclass(frozen=True)
class Correction:
    """One slice as the annotator found it and as they left it, turned as on screen."""

    case: Case
    index: int
    shown: Mask
    answered: Mask
    """The ground truth where that was asked for, and elsewhere what was shown."""
    is_asked_for: Array
    """One flag a pixel."""
    seconds_to_show: float
    rough_effort: Effort | None = None
    """What it took, if it is a rough label. `answered` is then that label, and not the ground truth."""


class SimulatedAnnotator:
    """Answers a study's requests from the cases' ground truth. Of a crowded slice, it labels only the requested box.

    Args:
        truth: Reads a case's mask. By default the latest few are remembered.
    """

    def __init__(
        self, client: StudyClient, cases: Iterable[Case], *, truth: Callable[[Case], Mask] | None = None
    ) -> None:
        self.cases = {case.name: case for case in cases}
        self._client = client
        self._truth = lru_cache(REMEMBERED_MASKS)(lambda name: (truth or Case.truth)(self.cases[name]))
        self._classes = list(client.status().classes)
        self._has_opened = False

    def label_next(self, strategy: str = "default") -> Request | None:
        if request := self._client.next_request(strategy):
            self.answer(request)
        return request

    def answer(self, request: Request) -> list[Correction]:
        case = self.cases[request.volume]
        if request.axis != case.axis:
            raise ServerError(f"The study slices {case.name} along axis {request.axis}, not {case.axis}.")
        return self._correct(request.id, case, request.slices, self._client.requested_parts(request.id))

    def answer_as_asked(self, request: Request, rng: Generator, *, boxes_all: bool = False) -> Correction:
        """Answer a request for one slice with Enter or a box where the page asks for that, and else exactly.

        Args:
            boxes_all: Ignore the page, and draw a box around every structure.
        """
        [index] = request.slices
        robot = Robot(self._client, request.id, index, self._classes)
        if not self._has_opened:
            robot.prepare(rough=True)
            self._has_opened = True
        # A page has its question before the study has tried boxes on the answer just before.
        boxed = set(range(1, 1 + len(self._classes))) if boxes_all else self._client.boxed_classes(request.id)
        robot.prepare(rough=True)
        if not boxed or (not boxes_all and self._client.requested_parts(request.id)):
            return self.answer(request)[0]
        exact = self._correction(request.id, self.cases[request.volume], index, None)
        mask, effort = answer_roughly(robot, exact.shown, exact.answered, boxed, rng, accepts=not boxes_all)
        self.send(request.id, {index: mask}, rough=True)
        return replace(exact, answered=mask, rough_effort=effort)

    def judge_sheet(self, request: Request, rng: Generator) -> tuple[list[Correction], Effort]:
        """Judge the sheet that comes before a request, if one does. Returns the slices called empty, and the cost."""
        sheet = self._client.presence_sheet(request.id)
        if not sheet.slices:
            return [], Effort()
        judged = []
        empty = []
        for each in sheet.slices:
            pictures = self.pictures(each.name)
            judged.append(Judged(key=each.key, index=each.index, is_present=sees_structure(pictures, each.index, rng)))
            if not judged[-1].is_present:
                blank = np.zeros_like(pictures[each.index])
                empty.append(Correction(self.cases[each.name], each.index, blank, blank, blank == 0, 0, Effort()))
        self._client.judge(JudgedSheet(id=uuid.uuid4().hex, author=AUTHOR, classes=sheet.classes, slices=judged))
        return empty, Effort(glances=len(judged), clicks=1)

    def correct(self, name: str, index: int) -> Correction:
        """Open a slice of the annotator's own choice, and correct all of it."""
        [correction] = self._correct(name, self.cases[name], [index], {})
        return correction

    def label(self, name: str, slices: Sequence[int]) -> None:
        """Label slices of the annotator's own choice, without waiting for their predictions."""
        pictures = self.pictures(name)
        self.send(name, {index: pictures[index] for index in slices})

    def pictures(self, name: str) -> Mask:
        """Return a case's ground truth as (slices, rows, columns), turned as on screen."""
        case = self.cases[name]
        return turned(Slicing.of(case.served_layout.grid, case.axis).stack(self._truth(name)))

    def send(
        self,
        image: str,
        pictures: Mapping[int, Mask],
        boxes: Mapping[int, Box] | None = None,
        *,
        rough: bool = False,
        classes: Sequence[str] = (),
    ) -> None:
        """Answer for slices with these masks, each within its box if it has one. By default it is for all classes."""
        boxes = boxes or {}
        indices = sorted(pictures)
        slices = [
            AnsweredSlice(index=index, base=None, rough=rough, region=boxes.get(index), seconds=None)
            for index in indices
        ]
        params = AnswerParams(
            id=uuid.uuid4().hex, author=AUTHOR, image=image, classes=list(classes or self._classes), slices=slices
        )
        confirmed = self._client.answer(params, np.stack([pictures[index] for index in indices]))
        if confirmed != indices:
            raise ServerError(f"Slices {indices} of {image} were answered, but {confirmed} confirmed.")

    def _correct(self, image: str, case: Case, slices: Sequence[int], boxes: Mapping[int, Box]) -> list[Correction]:
        corrections = [self._correction(image, case, index, boxes.get(index)) for index in slices]
        self.send(image, {each.index: each.answered for each in corrections}, boxes)
        return corrections

    def _correction(self, image: str, case: Case, index: int, box: Box | None) -> Correction:
        true = self.pictures(case.name)[index]
        started = time.perf_counter()
        shown = np.frombuffer(self._client.shown(image, index), np.uint8).reshape(true.shape)
        seconds = time.perf_counter() - started
        left, top, right, bottom = box or (0, 0, true.shape[1], true.shape[0])
        is_asked_for = np.zeros(true.shape, bool)
        is_asked_for[top:bottom, left:right] = True
        return Correction(case, index, shown, np.where(is_asked_for, true, shown), is_asked_for, seconds)
