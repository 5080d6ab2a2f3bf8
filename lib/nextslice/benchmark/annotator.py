"""A simulated annotator, who knows the ground truth and submits only the slices that are asked for."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from nextslice.arrays import Mask
from nextslice.benchmark.cases import Case
from nextslice.benchmark.client import Client, Sample, ServerError
from nextslice.images.slicing import planes

REMEMBERED_MASKS = 32


class SimulatedAnnotator:
    """Answers a server's requests from the cases' ground truth.

    Args:
        loads_prediction: Whether to start from the prediction, as a viewer does. Starting from a blank mask is
            quicker, and gives the same labels.
    """

    def __init__(self, client: Client, cases: Iterable[Case], *, loads_prediction: bool = True) -> None:
        self.cases = {case.name: case for case in cases}
        self._client = client
        self._loads_prediction = loads_prediction
        self.truth = lru_cache(REMEMBERED_MASKS)(lambda name: self.cases[name].truth())

    def label_next(self, strategy: str = "default") -> Sample | None:
        """As in a viewer: Next Sample, load the prediction, correct the requested slices, submit it all."""
        if sample := self._client.next_sample(strategy):
            self.answer(sample)
        return sample

    def answer(self, sample: Sample) -> None:
        case = self.cases[sample.volume]
        if sample.axis != case.axis:
            raise ServerError(f"The server slices {case.name} along axis {sample.axis}, not {case.axis}.")
        start = self._client.infer(sample.id) if self._loads_prediction else None
        self._submit(sample.id, case, sample.slices, start, listed=False)

    def label(self, name: str, slices: Sequence[int]) -> None:
        """Label slices of the annotator's own choice."""
        self._submit(name, self.cases[name], slices, None, listed=True)

    def _submit(self, image_id: str, case: Case, slices: Sequence[int], start: Mask | None, *, listed: bool) -> None:
        truth, answered = self.truth(case.name), sorted(slices)
        mask = np.zeros_like(truth) if start is None else start
        planes(mask, case.axis)[answered] = planes(truth, case.axis)[answered]
        confirmed = self._client.submit(image_id, mask, case.served_layout, slices=answered if listed else None)
        if confirmed != answered:
            raise ServerError(f"Slices {answered} of {case.name} were answered, but {confirmed} confirmed.")
