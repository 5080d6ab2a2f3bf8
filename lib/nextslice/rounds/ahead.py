"""Choosing and predicting the next slices before anyone asks for them."""

import logging
from collections.abc import Collection, Iterable
from contextlib import suppress

from nextslice.dataset.cases import SliceId
from nextslice.dataset.settings import Settings
from nextslice.errors import UserError
from nextslice.labels.store import Store
from nextslice.rounds.selection import VALIDATION
from nextslice.rounds.state import RoundState

logger = logging.getLogger(__name__)

READY_BEFORE_A_SWAP = 2
PREDICTED_AHEAD = 3
QUICK_SLICES = 64
"""A volume of up to this many slices is predicted whole in any case."""


class Ahead:
    """Does the work that would otherwise keep an annotator waiting."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings

    def warm_up(self, state: RoundState, strategies: Collection[str], last_asked: str) -> None:
        """Choose a new round's first batches, and predict their first slices, before the round goes into use."""
        for strategy in sorted(strategies):
            try:
                state.selection.prime(strategy)
            except Exception:  # one broken strategy must not keep a round from the others
                logger.exception("The strategy %s failed", strategy)
        picks = state.selection.upcoming(last_asked)[:READY_BEFORE_A_SWAP]
        self._predict(state, [pick.slice_id for pick in picks], whole_volumes=False)

    def predict_next(self, state: RoundState, last_asked: str, *, whole_volumes: bool) -> None:
        """Predict the newest assignment, then the next picks. `whole_volumes` is for viewers that fetch those."""
        index = self._store.labels.index
        newest = self._store.assignments.live()[-1:]
        handed_out = [at for each in newest for at in each.slice_ids if not index.is_closed(at)]
        picks = state.selection.upcoming(last_asked)[:PREDICTED_AHEAD] + state.selection.ready(VALIDATION)[:1]
        self._predict(state, handed_out + [pick.slice_id for pick in picks], whole_volumes=whole_volumes)

    def _predict(self, state: RoundState, slices: Iterable[SliceId], *, whole_volumes: bool) -> None:
        if not (state.predictor and self._settings.predict_ahead):
            return
        by_key = self._store.dataset.by_key
        for key, index in slices:
            if key not in by_key:
                continue
            case = by_key[key]
            with suppress(UserError):  # whoever opens the request is told
                if whole_volumes or case.volume.slices <= QUICK_SLICES:
                    state.predictor.keep(case)
                else:
                    state.predictor.of_slices(case, index, index + 1, self._store.labels.classes)
