"""Carrying a person's corrections of a prediction over to the slices beside them.

On a labelled slice, the difference between the person's depths and the model's says how far each stretch of the
contour was moved. That is interpolated between labelled slices, and fades beyond them. Lengths are in radii.
"""

from collections.abc import Mapping

import numpy as np
import scipy

from nextslice.arrays import Array, Floats

REACH = 0.7
"""A correction fades to 1/e over this length."""
SMOOTHING = 0.12
"""The deviation of the Gaussian with which the model's contours are averaged across slices."""
TOUCHING = np.ones((3, 3, 3), bool)


def towards_labels(
    predicted: Floats, labelled: Mapping[int, Floats], step: float, smoothing: float = SMOOTHING
) -> Floats:
    """Return a prediction's depths, moved towards those of the labelled slices, which are `step` apart."""
    depth = scipy.ndimage.gaussian_filter(predicted, (smoothing / step, 0, 0), mode="nearest")
    moves = {index: labelled[index] - depth[index] for index in labelled}
    places = np.array(sorted(labelled))
    for index in range(len(depth)):
        for place, weight in _weights(index, places, step / REACH):
            depth[index] += weight * moves[place]
    return depth


def _weights(index: int, places: Array, rate: float) -> list[tuple[int, float]]:
    """Return what the nearest labelled slice on each side gives to a slice: kriging with an exponential kernel."""
    nearest = [*places[places <= index][-1:].tolist(), *places[places > index][:1].tolist()]
    if len(nearest) == 1:
        return [(nearest[0], float(np.exp(-rate * abs(index - nearest[0]))))]
    low, high = nearest
    down = np.exp(-rate * (index - low))
    up = np.exp(-rate * (high - index))
    return [(low, down * (1 - up**2) / (1 - (down * up) ** 2)), (high, up * (1 - down**2) / (1 - (down * up) ** 2))]
