"""The window in which a network sees a CT, from the tissue that has been labelled.

On a whole scan's scale, which runs from air to bone, a lesion differs from its organ by a tenth of a deviation.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nextslice.arrays import Array, Mask
from nextslice.images.intensity import Intensity

AIR = -1024
NOISE = 60
"""In Hounsfield units: the least deviation that the network's input is scaled by."""
REACH = 8
"""Deviations to each side. That is wide enough to tell air, fat and bone apart, as landmarks."""

Tissues = dict[int, tuple[float, float]]
"""The 5th and 95th percentiles of each class's values on one slice."""


def tissues_in(values: Array, mask: Mask) -> Tissues:
    """Measure each class of a slice's label."""
    found = {int(n): np.percentile(np.nan_to_num(values[mask == n]), [5, 95]) for n in np.unique(mask[mask > 0])}
    return {number: (float(low), float(high)) for number, (low, high) in found.items()}


def ct_window(slices: Sequence[Tissues]) -> Intensity | None:
    """Centre on the typical class, and scale by the range of all. None while no label shows one."""
    by_class = defaultdict(list)
    for tissues in slices:
        for number, limits in tissues.items():
            by_class[number].append(limits)
    if not by_class:
        return None
    lows, highs = np.array([np.median(found, axis=0) for found in by_class.values()]).T
    mean, std = float(np.median(lows + highs) / 2), float(max(NOISE, (highs.max() - lows.min()) / 4))
    return Intensity(low=max(AIR, mean - REACH * std), high=mean + REACH * std, mean=mean, std=std)


def window_in_words(window: Intensity) -> str:
    """Say what a window is."""
    return f"It sees the CTs from {window.low:.0f} to {window.high:.0f} HU, centred on the labelled tissue."
