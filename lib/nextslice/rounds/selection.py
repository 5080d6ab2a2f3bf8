"""One round's picks, for each strategy that has been asked."""

import threading
import zlib
from collections import defaultdict

import numpy as np

from nextslice.annotations.store import Store
from nextslice.arrays import Indices
from nextslice.dataset.cases import Dataset
from nextslice.rounds.messages import Setup
from nextslice.rounds.records import Pick
from nextslice.rounds.scores import Scores
from nextslice.strategies import Pool
from nextslice.strategies.base import MODEL_FREE
from nextslice.strategies.registry import STRATEGIES

VALIDATION = "validation"


class Selection:
    """Strategies run here, on the round's small arrays, so a further batch never waits for the worker."""

    def __init__(self, store: Store, setup: Setup, number: int, scores: Scores) -> None:
        self.number = number
        self.scores = scores
        self._store, self._setup = store, setup
        self._picks: dict[str, list[Pick]] = defaultdict(list)
        self._choosing = {name: threading.Lock() for name in (*STRATEGIES, VALIDATION)}
        self._positions: tuple[Dataset, Indices] | None = None
        for pick in store.rounds.picks(number):
            self._picks[pick.strategy].append(pick)

    def can_serve(self, strategy: str) -> bool:
        return STRATEGIES[strategy].needs - MODEL_FREE <= self.scores.arrays.keys()

    def ready(self, strategy: str) -> list[Pick]:
        """The picks that are still open, in order. One whose lease has ended is open again."""
        dataset, label_index, leased = (
            self._store.dataset,
            self._store.labels.label_index,
            self._store.requests.leased(),
        )
        return [
            pick
            for pick in self._picks[strategy]
            if pick.key in dataset.by_key and pick.slice_id not in leased and not label_index.is_closed(pick.slice_id)
        ]

    def fill(self, strategy: str, *, at_least: int = 1, key: str | None = None) -> bool:
        """Choose another batch unless enough picks are ready, from one volume if `key` names it.

        Returns False if the strategy has nothing left to choose from.
        """
        with self._choosing[strategy]:
            ready = [pick for pick in self.ready(strategy) if key in (None, pick.key)]
            if len(ready) >= at_least:
                return True
            count = at_least - len(ready) if key else self._setup.settings.batch_size
            picks = self._choose(strategy, count, key)
            self._store.rounds.add_picks(self.number, picks)
            self._picks[strategy] = self._picks[strategy] + picks
            return bool(picks)

    def _choose(self, name: str, count: int, key: str | None) -> list[Pick]:
        settings, split, earlier = self._setup.settings, self._store.split, self._picks[name]
        dataset, strategy = split.dataset, STRATEGIES["random" if name == VALIDATION else name]
        taken = dataset.marking(
            [*split.label_index.closed(), *self._store.requests.leased(), *(pick.slice_id for pick in earlier)]
        )
        reserved = dataset.whole(set(split.reserved))
        free = ~taken & ~dataset.whole(split.unwanted) & (reserved if name == VALIDATION else ~reserved)
        if key:
            free &= dataset.whole({key})
        if not free.any():
            return []

        positions, arrays, labelled = np.flatnonzero(free), {}, {}
        if strategy.needs_model:
            scored = self._scored_positions(dataset)
            rows = np.flatnonzero((scored >= 0) & free[scored])
            positions = scored[rows]
            arrays = {need: self.scores.arrays[need][rows] for need in strategy.needs - MODEL_FREE}
            spent = (scored >= 0) & taken[scored]
            labelled = {need: self.scores.arrays[need][spent] for need in arrays}
            for need in labelled.keys() & self.scores.labelled.keys():
                labelled[need] = np.concatenate([self.scores.labelled[need], labelled[need]])
        if not len(positions):
            return []
        model_free = {need: getattr(dataset, need) for need in strategy.needs & MODEL_FREE}
        pool = Pool(
            size=len(positions),
            arrays=arrays | {need: array[positions] for need, array in model_free.items()},
            labelled=labelled | {need: array[taken & ~reserved] for need, array in model_free.items()},
            candidates_per_pick=self._setup.recipe.candidates_per_pick,
            round=self.number,
            seed=settings.seed_of(self.number),
        )
        batch = earlier[-1].batch + 1 if earlier else 0
        rng = np.random.default_rng([settings.seed, self.number, batch, zlib.crc32(name.encode())])
        picks = []
        for choice in strategy(pool, count=count, rng=rng):
            at = dataset.slice_at(positions[choice.row])
            reason = (
                "Chosen at random from a volume that is kept for validation." if name == VALIDATION else choice.reason
            )
            cluster = None if choice.cluster is None else int(choice.cluster)
            picks.append(Pick(strategy=name, batch=batch, key=at.key, slice=at.slice, reason=reason, cluster=cluster))
        return picks

    def _scored_positions(self, dataset: Dataset) -> Indices:
        known = self._positions
        if known is None or known[0] is not dataset:
            known = self._positions = (dataset, dataset.positions(self.scores.slices))
        return known[1]
