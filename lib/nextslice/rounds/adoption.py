"""Making the `RoundState` that a study goes on from: at its start, and after each job."""

from functools import partial
from pathlib import Path

import torch

from nextslice.labels.store import Store
from nextslice.model.inference.model import Model
from nextslice.rounds.messages import Job, Report, Setup
from nextslice.rounds.predictor import Predictor
from nextslice.rounds.records import Rounds
from nextslice.rounds.revisits import revisits
from nextslice.rounds.scores import Scores
from nextslice.rounds.selection import Selection
from nextslice.rounds.setup import load_stored_model
from nextslice.rounds.state import RoundState


class Adoption:
    """Loads what rounds have left on disk, and commits a new one."""

    def __init__(self, store: Store, rounds: Rounds, setup: Setup) -> None:
        self._store = store
        self._rounds = rounds
        self._setup = setup

    def at_start(self, start_weights: Path | None) -> RoundState:
        """Return the state of the newest round. Before the first, the model is `start_weights`, if there are any."""
        latest = self._rounds.latest
        path = self._rounds.model_path(latest.number) if latest else start_weights
        model, problem = load_stored_model(path, self._setup, self._store, is_start=latest is None)
        if model is None:
            return self._state(self._rounds.number, None, None, problem)
        return self._state(self._rounds.number, path, Predictor(model, self._store), problem)

    def after(self, job: Job, report: Report, old: RoundState) -> RoundState:
        """Commit a job's results, and return the state that they give."""
        path = old.model_path
        predictor = old.predictor
        if job.train:
            path = self._rounds.model_path(job.round)
            predictor = Predictor(Model.load(path, torch.device(self._setup.device)), self._store)
        if report.record:
            self._rounds.finish(report.record, job.image_classes)
        return self._state(job.round, path, predictor, report.message or None, None if job.train else old.selection)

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
