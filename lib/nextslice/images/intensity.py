"""The range of a channel's values, by which it is normalised."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from nextslice.arrays import Array, Floats

if TYPE_CHECKING:
    from torch import Tensor

Values = TypeVar("Values", Array, "Tensor")
SAMPLED_VOXELS = 2**20


@dataclass(frozen=True)
class Intensity:
    """One channel's 0.5th and 99.5th percentiles, and its mean and deviation once clipped to them."""

    low: float
    high: float
    mean: float
    std: float

    @classmethod
    def of(cls, channel: Array) -> Self:
        """Measure an (X, Y, Z) array, on a regular sample of its voxels."""
        step = int(np.ceil((channel.size / SAMPLED_VOXELS) ** (1 / 3)))
        sample = channel[::step, ::step, ::step].astype(np.float64).ravel()
        sample = sample[np.abs(sample) < 1e37]  # finite, also as float32
        if not sample.size:
            return cls(0.0, 0.0, 0.0, 1.0)
        low, high = np.percentile(sample, [0.5, 99.5])
        if low == high:  # a small object in a constant field must not be clipped away
            low, high = sample.min(), sample.max()
        clipped = sample.clip(low, high)
        return cls(float(low), float(high), float(clipped.mean()), float(clipped.std()) if high > low else 1.0)

    def resembles(self, other: "Intensity") -> bool:
        """Return whether standardising by the other would give much the same values."""
        return abs(self.mean - other.mean) <= self.std and 0.5 <= self.std / other.std <= 2

    def normalise(self, voxels: Array) -> Floats:
        """Clip and standardise voxels. NaN, which means "no signal", becomes the darkest value."""
        return self.standardised(np.nan_to_num(voxels.astype(np.float32), nan=self.low))

    def standardised(self, values: Values) -> Values:
        """Clip and standardise a float32 array or tensor that has no NaN."""
        return (values.clip(self.low, self.high) - self.mean) / self.std
