"""A round's record, scores and map, as the HTTP API gives them."""

from collections.abc import Collection
from datetime import datetime

import numpy as np
from pydantic import BaseModel

from nextslice.dataset.settings import Settings
from nextslice.errors import NotFoundError
from nextslice.labels.store import Store
from nextslice.rounds.method import Method
from nextslice.rounds.scheduler import Scheduler
from nextslice.rounds.scores import Scores
from nextslice.strategies.steps import cluster

ScoredSlice = dict[str, str | bool | int | float | list[float] | None]
"""A slice's `volume` and `slice`, and one entry for each array. Which arrays those are depends on the method."""


class PickView(BaseModel, frozen=True):
    """A slice that a strategy chose."""

    volume: str | None
    strategy: str
    batch: int
    slice: int
    reason: str
    cluster: int | None


class RoundView(BaseModel, frozen=True, extra="allow"):
    """The reply of `GET /nextslice/rounds/<n>`. Round 0, before any training, has only picks.

    The notes of the round's method are further fields.
    """

    round: int
    model: str | None
    """None also once it has been pruned."""
    timings: dict[str, float]
    picks: list[PickView]
    scores: list[ScoredSlice]
    finished: datetime | None = None
    seed: int | None = None
    recipe: str | None = None
    device: str | None = None
    labels_version: int | None = None
    training_slices: int | None = None
    validation_slices: int | None = None
    loss: float | None = None
    validation_dice: float | None = None
    previous_dice: float | None = None
    rejected_dice: float | None = None
    estimated_dice: float | None = None


class MethodScores(BaseModel, frozen=True):
    """The reply of `GET /scoring/<name>`."""

    method: str
    round: int
    scores: list[ScoredSlice]


class MapVolume(BaseModel, frozen=True):
    """A volume on the map. It has no name if it has left the pool."""

    key: str
    volume: str | None = None
    title: str | None = None
    is_frame: bool = False


class PoolMap(BaseModel, frozen=True):
    """The map as columns. The scored slices come first, then the confirmed ones, which have no entropy or cluster."""

    volumes: list[MapVolume]
    is_whole: bool
    volume: list[int]
    slice: list[int]
    x: list[float]
    y: list[float]
    entropy: list[float] | None
    cluster: list[int]


class ScoreViews:
    """Describes rounds' picks and scores."""

    def __init__(self, store: Store, scheduler: Scheduler, method: Method, settings: Settings) -> None:
        self._store = store
        self._scheduler = scheduler
        self._method = method
        self._settings = settings

    def round(self, number: int) -> RoundView:
        """Describe one round, with its picks and scores."""
        rounds = self._scheduler.rounds
        state = self._scheduler.state
        record = next((record for record in state.records if record.number == number), None)
        if record is None and number != 0:
            raise NotFoundError(f"There is no round {number}. The rounds so far are 0 to {state.number}.")
        return RoundView(
            **(record.model_dump(include={*RoundView.model_fields, *record.notes}) if record else {}),
            round=number,
            estimated_dice=record.estimated_dice if record else None,
            model=str(path) if (path := rounds.model_path(number)).exists() else None,
            timings=record.seconds if record else {},
            picks=[PickView(volume=self._name(pick.key), **pick.model_dump()) for pick in rounds.picks(number)],
            scores=self._scored_slices(number, rounds.scores(number), self._method.RECORDED_SCORES),
        )

    def method_scores(self, name: str) -> MethodScores:
        """List the newest round's scores for one scoring method."""
        selection = self._scheduler.state.selection
        needs = self._method.SCORINGS[name].needs
        if not needs <= selection.scores.arrays.keys() and (selection.scores.slices or not selection.number):
            raise NotFoundError(f"There are no {name} scores yet. POST /scoring/{name} computes them.")
        scores = self._scored_slices(selection.number, selection.scores, needs)
        return MethodScores(method=name, round=selection.number, scores=scores)

    def pool_map(self) -> PoolMap:
        """Return the newest round's map."""
        state = self._scheduler.state
        by_key = self._store.dataset.by_key
        scores = state.selection.scores
        if "umap" not in scores.arrays:
            raise NotFoundError("This round has no map. POST /scoring/entropy-umap makes one.")
        slices = [*scores.slices, *scores.placed]
        points = np.concatenate([scores.arrays["umap"], np.reshape(list(scores.placed.values()), (-1, 2))]).round(3)
        numbers = {key: number for number, key in enumerate(dict.fromkeys(key for key, _ in slices))}
        entropy = scores.arrays.get("entropy")
        return PoolMap(
            volumes=[
                MapVolume(key=key, volume=case.name, title=case.display.title, is_frame=case.volume.slices == 1)
                if (case := by_key.get(key))
                else MapVolume(key=key)
                for key in numbers
            ],
            is_whole=self._scheduler.has_scored(state, ()),
            volume=[numbers[key] for key, _ in slices],
            slice=[index for _, index in slices],
            x=points[:, 0].tolist(),
            y=points[:, 1].tolist(),
            entropy=None if entropy is None else entropy.astype(float).round(2).tolist(),
            cluster=self._clusters(state.number, scores),
        )

    def _scored_slices(self, number: int, scores: Scores, names: Collection[str]) -> list[ScoredSlice]:
        arrays = {
            name: scores.arrays[name] for name in sorted({*names, *self._method.ALWAYS_LISTED}) if name in scores.arrays
        }
        columns = {name: rows.tolist() for name, rows in arrays.items() if name != "umap"}
        if "umap" in arrays:
            columns["embedding"] = arrays["umap"].tolist()
            columns["cluster"] = self._clusters(number, scores)
        return [
            {"volume": self._name(key), "slice": index, **{name: column[row] for name, column in columns.items()}}
            for row, (key, index) in enumerate(scores.slices if columns else ())
        ]

    def _clusters(self, number: int, scores: Scores) -> list[int]:
        """The clusters of the round's UMAP that `entropy-umap` goes by."""
        settings = self._settings
        return cluster(scores.arrays["umap"], settings.batch_size, settings.seed_of(number)).tolist()

    def _name(self, key: str) -> str | None:
        case = self._store.dataset.by_key.get(key)
        return case.name if case else None
