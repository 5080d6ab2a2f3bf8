"""One round's picks, for each strategy that has been asked."""

import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nextslice.arrays import Array, Indices
from nextslice.dataset.cases import Dataset, SliceId
from nextslice.labels.store import Store
from nextslice.rounds.messages import Setup
from nextslice.rounds.records import Pick, Rounds
from nextslice.rounds.scores import Scores
from nextslice.strategies import Pool
from nextslice.strategies.base import MODEL_FREE

VALIDATION = "validation"
REVISIT = "revisit"
AUDIT = "audit"
NO_STRATEGY = (VALIDATION, REVISIT, AUDIT)
"""These stand in a strategy's place: for validation, for labelled slices that lack a new class, and for audits."""
AUDIT_REASON = "Chosen at random, to measure how good the model is. Correct it as carefully as any other."


class Selection:
    """A round's scores and picks. Strategies run here, so a further batch never waits for the worker.

    Args:
        revisits: Gives up to so many slices that are worth labelling again, each with its reason.
        audits: The slices that the round drew to check its model on.
        earlier: The same round's selection, if the pool has been scored again. The two share their picks.
    """

    def __init__(
        self,
        store: Store,
        rounds: Rounds,
        setup: Setup,
        number: int,
        scores: Scores,
        *,
        revisits: Callable[[int], Mapping[SliceId, str]],
        audits: Sequence[SliceId] = (),
        earlier: "Selection | None" = None,
    ) -> None:
        self.number = number
        self.scores = scores
        self._store = store
        self._rounds = rounds
        self._setup = setup
        self._revisits = revisits
        self._audits = audits
        self._strategies = setup.settings.strategies
        self._positions: tuple[Dataset, Indices] | None = None
        self._revisited_edition = 0
        self._picks: dict[str, list[Pick]]
        self._choosing: dict[str, threading.Lock]
        if earlier:
            self._picks = earlier._picks
            self._choosing = earlier._choosing
        else:
            self._picks = defaultdict(list)
            self._choosing = {name: threading.Lock() for name in (*self._strategies, *NO_STRATEGY)}
            for pick in rounds.picks(number):
                self._picks[pick.strategy].append(pick)

    def can_serve(self, strategy: str) -> bool:
        return self._strategies[strategy].needs - MODEL_FREE <= self.scores.arrays.keys()

    def covers_pool(self) -> bool:
        """Return whether the scores have a row for every slice that a strategy could be asked to choose."""
        split = self._store.split
        scored_or_closed = split.dataset.marking([*self.scores.slices, *split.label_index.closed()])
        never_chosen = split.dataset.whole(split.unwanted.union(split.reserved))
        return bool((scored_or_closed | never_chosen).all())

    def stand_ins(self, strategy: str) -> list[str]:
        """Return the strategies that can answer a request for this one. It comes first, if its arrays are there."""
        names = [strategy]
        if self.scores.arrays:
            names.append(self._setup.settings.strategy)
        names.append(self._setup.recipe.cold_start)
        return [name for name in dict.fromkeys(names) if self.can_serve(name)]

    def prime(self, strategy: str) -> None:
        """Choose the first batch that a request for this strategy would get, so that nobody waits for it."""
        self.fill(self.stand_ins(strategy)[0])

    def upcoming(self, strategy: str) -> list[Pick]:
        """Return the picks that requests for this strategy would get next."""
        return self.ready(self.stand_ins(strategy)[0])

    def ready(self, strategy: str) -> list[Pick]:
        """Return the picks that are still open, in order. One whose lease has ended is open again."""
        dataset = self._store.dataset
        labels = self._store.labels.now()
        leased = self._store.assignments.leased()
        unwanted = self._store.split.unwanted

        def is_open(at: SliceId) -> bool:
            if at.key in unwanted:  # it has become so since it was picked
                return False
            return bool(labels.newer_classes(at)) if strategy == REVISIT else not labels.index.is_closed(at)

        picks = self._picks[strategy]
        return [
            pick
            for pick in picks
            if pick.key in dataset.by_key and pick.slice_id not in leased and is_open(pick.slice_id)
        ]

    def fill_revisits(self) -> None:
        """Choose up to half a batch of slices to label again, once for each round and set of classes."""
        with self._choosing[REVISIT]:
            if (edition := self._store.labels.classes.edition) != self._revisited_edition:
                self._revisited_edition = edition
                earlier = {pick.slice_id for pick in self._picks[REVISIT]}
                found = self._revisits(max(1, self._setup.settings.batch_size // 2)).items()
                picks = [
                    Pick(strategy=REVISIT, batch=0, key=at.key, slice=at.slice, reason=why)
                    for at, why in found
                    if at not in earlier
                ]
                self._add(REVISIT, picks)

    def fill(self, strategy: str, *, at_least: int = 1, key: str | None = None) -> bool:
        """Choose another batch unless enough picks are ready, from one volume if `key` names it.

        Returns False if the strategy has nothing left to choose from.
        """
        if strategy == REVISIT:
            return False
        with self._choosing[strategy]:
            ready = [pick for pick in self.ready(strategy) if key in (None, pick.key)]
            if len(ready) >= at_least:
                return True
            count = at_least - len(ready) if key else self._setup.settings.batch_size
            picks = self._next_audit(key) if strategy == AUDIT else self._choose(strategy, count, key)
            self._add(strategy, picks)
            return bool(picks)

    def _add(self, strategy: str, picks: list[Pick]) -> None:
        self._rounds.add_picks(self.number, picks)
        self._picks[strategy] = self._picks[strategy] + picks

    def _next_audit(self, key: str | None) -> list[Pick]:
        """An audit is one slice, so there is no further one from the volume `key`."""
        if key:
            return []
        split = self._store.split
        taken = {*self._store.assignments.leased(), *(pick.slice_id for pick in self._picks[AUDIT])}
        for at in self._audits:
            if at.key in split.dataset.by_key and at not in taken and not split.label_index.is_closed(at):
                return [Pick(strategy=AUDIT, batch=0, key=at.key, slice=at.slice, reason=AUDIT_REASON)]
        return []

    def _choose(self, name: str, count: int, key: str | None) -> list[Pick]:
        settings = self._setup.settings
        split = self._store.split
        dataset = split.dataset
        earlier = self._picks[name]
        strategy = self._strategies["random" if name == VALIDATION else name]
        taken = dataset.marking(
            [*split.label_index.closed(), *self._store.assignments.leased(), *(pick.slice_id for pick in earlier)]
        )
        reserved = dataset.whole(set(split.reserved))
        free = ~taken & ~dataset.whole(split.unwanted) & (reserved if name == VALIDATION else ~reserved)
        if key:
            free &= dataset.whole({key})
        if not free.any():
            return []

        positions = np.flatnonzero(free)
        arrays: dict[str, Array] = {}
        labelled: dict[str, Array] = {}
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
            is_answered_roughly=split.label_index.is_answered_roughly,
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
