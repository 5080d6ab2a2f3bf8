"""Choosing and predicting the next slices before anyone asks for them."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from nextslice.dataset.cases import SliceId
from nextslice.errors import UserError
from nextslice.rounds.selection import VALIDATION
from nextslice.rounds.state import RoundState
from nextslice.study.parts import Parts

logger = logging.getLogger(__name__)

READY_BEFORE_A_SWAP = 2
PREDICTED_AHEAD = 3
QUICK_SLICES = 64
"""A volume of up to this many slices is predicted whole in any case."""


def warm_up(parts: Parts, state: RoundState) -> None:
    """Choose a new round's first batches, and predict their first slices, before the round goes into use."""
    for strategy in sorted(parts.scheduler.strategies_in_use):
        try:
            parts.queue.prime(state.selection, strategy)
        except Exception:  # one broken strategy must not keep a round from the others
            logger.exception("The strategy %s failed", strategy)
    picks = parts.queue.upcoming(state.selection)[:READY_BEFORE_A_SWAP]
    _predict(parts, state, [pick.slice_id for pick in picks], whole_volumes=False)


def predict_ahead(parts: Parts, *, whole_volumes: bool) -> None:
    """Predict the newest assignment, then the next picks. `whole_volumes` is for viewers that fetch those."""
    state, index = parts.scheduler.state, parts.store.labels.index
    newest = [at for each in parts.store.assignments.live()[-1:] for at in each.slice_ids if not index.is_closed(at)]
    picks = parts.queue.upcoming(state.selection)[:PREDICTED_AHEAD] + state.selection.ready(VALIDATION)[:1]
    _predict(parts, state, newest + [pick.slice_id for pick in picks], whole_volumes=whole_volumes)


def _predict(parts: Parts, state: RoundState, slices: Iterable[SliceId], *, whole_volumes: bool) -> None:
    if not (state.predictor and parts.setup.settings.predict_ahead):
        return
    by_key, classes = parts.store.dataset.by_key, parts.store.labels.classes
    for case, index in [(by_key[key], index) for key, index in slices if key in by_key]:
        with suppress(UserError):  # whoever opens the request is told
            if whole_volumes or case.volume.slices <= QUICK_SLICES:
                state.predictor.keep(case)
            else:
                state.predictor.of_slices(case, index, index + 1, classes)
