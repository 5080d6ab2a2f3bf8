"""One model's measures of the pool's slices, shared by a round's estimate and its scoring."""

from collections.abc import Collection, Sequence

import numpy as np

from nextslice.arrays import Array
from nextslice.dataset.cases import SliceId
from nextslice.model.inference.model import Model
from nextslice.model.networks.devices import Progress
from nextslice.model.scoring.forward import measure
from nextslice.rounds.worker.prepared import PreparedSlices


class Measurer:
    """Runs the network over each slice once. `scored` names the measures that the round's scoring will ask for."""

    def __init__(self, model: Model, slices: PreparedSlices, scored: Collection[str]) -> None:
        self.model, self._network, self._slices, self._scored = model, model.network.for_inference(), slices, scored
        self._row_of: dict[SliceId, int] = {}
        self._kept: dict[str, Array] = {}

    def sample(self, slice_ids: Sequence[SliceId], names: Collection[str]) -> dict[str, Array]:
        """Measure a few slices ahead of the scoring."""
        self._kept = measure(self._network, *self._slices.with_boxes(slice_ids), {*names, *self._scored})
        self._row_of = {at: row for row, at in enumerate(slice_ids)}
        return self._kept

    def score(self, slice_ids: Sequence[SliceId], names: Collection[str], progress: Progress) -> dict[str, Array]:
        """Return a row for each slice, of measures that are among `scored`."""
        if not (slice_ids and names):
            return {}
        rows = np.array([self._row_of.get(at, -1) for at in slice_ids])
        others = [at for at in slice_ids if at not in self._row_of]
        found = measure(self._network, *self._slices.with_boxes(others), names, progress) if others else {}
        for name in self._kept.keys() & names:
            merged = self._kept[name][rows]
            merged[rows < 0] = found.get(name, 0)
            found[name] = merged
        return found
