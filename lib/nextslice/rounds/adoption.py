"""Making the `RoundState` that a study goes on from: at its start, and after each job."""

import logging
from functools import partial
from pathlib import Path

import torch

from nextslice.errors import UserError
from nextslice.labels.store import Store
from nextslice.model.inference.model import Model
from nextslice.rounds.messages import Job, Report, Setup
from nextslice.rounds.method import Method
from nextslice.rounds.predictor import Predictor
from nextslice.rounds.records import Rounds
from nextslice.rounds.revisits import revisits
from nextslice.rounds.scores import Scores
from nextslice.rounds.selection import Selection
from nextslice.rounds.setup import load_fitting_model
from nextslice.rounds.state import RoundState

logger = logging.getLogger(__name__)


class Adoption:
    """Loads what rounds have left on disk, and commits a new one."""

    def __init__(self, store: Store, rounds: Rounds, setup: Setup, method: Method) -> None:
        self._method = method
        self._store = store
        self._rounds = rounds
        self._setup = setup

    def at_start(self, start_weights: Path | None) -> RoundState:
        """Return the state of the newest round. Before the first, the model is `start_weights`, if there are any."""
        number = self._rounds.number
        is_start = self._rounds.latest is None
        path = start_weights if is_start else self._rounds.model_path(number)
        if path is None:
            return self._state(number, None, None, None)
        try:
            predictor = self._predictor(load_fitting_model(path, self._setup, self._store, is_start=is_start))
        except UserError as error:
            if is_start:
                raise UserError(f"--conf start_weights {path}: {error}.") from error
            problem = f"The model {path} is not used: {error}. The next round trains a new one."
            logger.warning("%s", problem)
            return self._state(number, None, None, problem)
        return self._state(number, path, predictor, None)

    def after(self, job: Job, report: Report, old: RoundState) -> RoundState:
        """Commit a job's results, and return the state that they give."""
        path = old.model_path
        predictor = old.predictor
        if job.train:
            path = self._rounds.model_path(job.round)
            predictor = self._predictor(Model.load(path, torch.device(self._setup.device)))
        if report.record:
            self._rounds.finish(report.record)
        return self._state(job.round, path, predictor, report.message or None, None if job.train else old.selection)

    def _predictor(self, model: Model) -> Predictor:
        numbers = range(1, len(model.card.classes) + 1)
        return Predictor(model.card, self._method.serving(model, numbers, self._store), self._store)

    def _state(
        self,
        number: int,
        path: Path | None,
        predictor: Predictor | None,
        problem: str | None,
        earlier: Selection | None = None,
    ) -> RoundState:
        records = list(self._rounds.finished.values())
        record = None
        if predictor and records:
            # A round's figures are in the order of its model's classes. A restart may have listed them in another.
            record = records[-1] = records[-1].renumbered(predictor.numbers_in(self._store.labels.classes)[1:])
        has_scores = predictor is not None and (number > 0 or earlier is not None)
        selection = Selection(
            self._store,
            self._rounds,
            self._setup,
            number,
            self._rounds.scores(number) if has_scores else Scores(),
            revisits=partial(revisits, self._store, predictor, record),
            audits=record.assessment.audits if record and record.assessment else [],
            earlier=earlier,
        )
        return RoundState(number, tuple(records), path, predictor, selection, problem)
