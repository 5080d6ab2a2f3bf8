"""A simulated annotator, who knows the ground truth and gives away only what is asked for."""

from collections.abc import Iterable

import numpy as np

from nextslice.benchmark.cases import Case
from nextslice.benchmark.client import Client, Sample, ServerError
from nextslice.images.slicing import planes


class SimulatedAnnotator:
    def __init__(self, client: Client, cases: Iterable[Case]) -> None:
        self._client = client
        self._cases = {case.name: case for case in cases}

    def label_next(self, strategy: str = "default") -> Sample | None:
        """As in a viewer: Next Sample, load the prediction, correct the requested slices, submit it all."""
        if (sample := self._client.next_sample(strategy)) is None:
            return None
        case, requested = self._cases[sample.volume], list(sample.slices)
        mask = self._client.infer(sample.id)
        planes(mask, sample.axis)[requested] = planes(case.truth(), sample.axis)[requested]
        if (confirmed := self._client.submit(sample.id, mask, case.layout)) != requested:
            raise ServerError(f"Slices {requested} of {case.name} were answered, but {confirmed} confirmed.")
        return sample


def held_out_dice(client: Client, cases: Iterable[Case]) -> float:
    """Volume Dice of the server's model, as the mean over cases and the classes in either mask."""
    scores = []
    for case in cases:
        predicted, true = client.infer(case.image.paths[0]), case.truth()
        for value in range(1, len(case.classes) + 1):
            if total := np.sum(predicted == value) + np.sum(true == value):
                scores.append(2 * np.sum((predicted == value) & (true == value)) / total)
    return float(np.mean(scores))
