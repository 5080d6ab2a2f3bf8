"""What a simulated annotator and an evaluator can ask of a study, whether it is behind a server or in this process."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nextslice.arrays import Array, Mask
from nextslice.errors import UserError
from nextslice.server.page_params import AnswerParams, Box
from nextslice.server.routes.clicks import Changed, Click, Prepare
from nextslice.server.routes.presence import JudgedSheet
from nextslice.study.presence import PresenceSheet
from nextslice.study.progress import TaskStatus
from nextslice.study.scores import MethodScores, RoundView
from nextslice.study.status import Status

SECONDS_BETWEEN_POLLS = 0.25
SEGMENTER = "segmentation"


class ServerError(UserError):
    """The study refused a call, or failed at it."""


@dataclass(frozen=True)
class Request:
    """Some slices that the study wants labelled."""

    id: str
    volume: str
    axis: int
    slices: tuple[int, ...]
    round: int
    strategy: str
    reason: str


class StudyClient(ABC):
    """The calls of a benchmark. An `image` is a request's id or a volume's name. Pictures are turned as on screen."""

    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def next_request(self, strategy: str = "default") -> Request | None:
        """Lease the next slices. None if there are none to be had."""

    @abstractmethod
    def requested_parts(self, image: str) -> dict[int, Box]:
        """Return the box that a page asks for, on each of a request's slices that is not wanted whole."""

    @abstractmethod
    def boxed_classes(self, image: str) -> set[int]:
        """Return the numbers of the classes for which a page asks for a box on a request."""

    @abstractmethod
    def presence_sheet(self, image: str) -> PresenceSheet:
        """Return the sheet that a page shows before a request."""

    @abstractmethod
    def judge(self, body: JudgedSheet) -> None: ...

    @abstractmethod
    def shown(self, image: str, index: int) -> bytes:
        """Return the mask that a page shows on a slice, row by row."""

    @abstractmethod
    def answer(self, params: AnswerParams, pictures: Mask) -> list[int]:
        """Send slices as a page does, and return those that were confirmed."""

    @abstractmethod
    def prepare_clicks(self, body: Prepare) -> None: ...

    @abstractmethod
    def click(self, body: Click) -> Changed: ...

    @abstractmethod
    def infer(self, image: Path, model: str = SEGMENTER) -> Mask:
        """Predict a file that is not in the pool."""

    @abstractmethod
    def embed(self, image: Path) -> list[list[float]]:
        """Return the place on the round's map of each slice of a file that is not in the pool."""

    @abstractmethod
    def train(self, *, score: bool = True, steps: int | None = None) -> TaskStatus:
        """Run a round, and wait for it."""

    @abstractmethod
    def score(self, method: str) -> TaskStatus:
        """Have the newest model score every open slice, and wait for that."""

    @abstractmethod
    def scores(self, method: str) -> MethodScores:
        """Return the newest round's scores for a scoring method."""

    @abstractmethod
    def round(self, number: int) -> RoundView: ...

    @abstractmethod
    def overlay(self, kind: str, image: str) -> Array:
        """Return one of the method's maps of a frame, as a picture in which 255 stands for 1."""

    def wait(self, watch: Callable[[Status], None] = lambda status: None) -> Status:
        """Wait until no round is under way, passing each status to `watch`. A failed round is an error."""
        while (status := self.status()).busy:
            watch(status)
            time.sleep(SECONDS_BETWEEN_POLLS)
        if status.error:
            raise ServerError(status.error)
        return status
