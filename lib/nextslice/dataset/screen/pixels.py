"""Slices as the bytes that a browser displays."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from nextslice.arrays import Array
from nextslice.dataset.cases import Volume
from nextslice.dataset.screen import stack
from nextslice.errors import NotFoundError
from nextslice.images.display import Display

USABLE_WIDTHS = (1e2, 1e6)
"""Of a grey window. OHIF's arithmetic takes grey values for whole numbers, and its shaders are float32."""
LARGEST_VALUE = 1e30
BELOW_TISSUE_HU = -500
"""An image that reaches below this is offered the windows for CT, even if no header says what it is."""

Encoding = Literal["rgb", "int16", "float32"]


class Window(BaseModel, frozen=True):
    """The grey values that first show as black and white, once multiplied by `gain` as the pixels are."""

    low: float
    high: float
    gain: float = 1
    is_ct: bool = False

    @classmethod
    def of(cls, low: float, high: float, encoding: Encoding, *, is_ct: bool) -> Self:
        width = (high - low) or abs(low) or 1
        usable = encoding == "int16" or USABLE_WIDTHS[0] <= width <= USABLE_WIDTHS[1]
        gain = 1 if usable else 10.0 ** (3 - math.floor(math.log10(width)))
        return cls(low=low * gain, high=(low + width) * gain, gain=gain, is_ct=is_ct)


@dataclass(frozen=True)
class Pixels:
    """A volume's slices, encoded for a browser."""

    volume: Volume
    voxels: Array
    display: Display

    @property
    def encoding(self) -> Encoding:
        if stack.is_photograph(self.volume) and len(self.voxels) == 3 and self.voxels.dtype == np.uint8:
            return "rgb"
        return "int16" if np.can_cast(self.voxels.dtype, np.int16) else "float32"

    @property
    def windows(self) -> list[Window]:
        """One for each channel that can be chosen. Red, green and blue are shown together."""
        if self.encoding == "rgb":
            return [Window(low=0, high=255)]
        ranges = [(intensity.low, intensity.high) for intensity in self.volume.intensity]
        (low, high), own = ranges[0], self.display.window
        # A header's window is for one channel, and some miss the image's values altogether.
        if own and len(ranges) == 1 and own[0] < high and low < own[1]:
            ranges = [own]
        is_ct = self.display.is_ct or (len(ranges) == 1 and low < BELOW_TISSUE_HU)
        return [Window.of(*limits, self.encoding, is_ct=is_ct) for limits in ranges]

    def picture(self, index: int, channel: int) -> bytes:
        """Row by row, little-endian."""
        return self._values(index, channel).tobytes()

    def shades(self, index: int) -> Array:
        """The first channel through its window, as bytes."""
        return np.ascontiguousarray(np.rint(255 * self.brightness(index, 0)), np.uint8)

    def brightness(self, index: int, channel: int, limits: tuple[float, float] | None = None) -> Array:
        """From 0 for black to 1 for white. `limits` are the values that show so, if not the channel's own."""
        return self._brightness(self._values(index, channel), channel, limits)

    def section(self, along: Literal["row", "column"], at: int, channel: int) -> bytes:
        """One row or one column of every slice, as a picture with a row for each slice."""
        return self._section(along, at, channel).tobytes()

    def section_brightness(
        self, along: Literal["row", "column"], at: int, channel: int, limits: tuple[float, float] | None
    ) -> Array:
        """A `section`, as `brightness` gives a slice."""
        return self._brightness(self._section(along, at, channel), channel, limits)

    def _section(self, along: Literal["row", "column"], at: int, channel: int) -> Array:
        return self._encoded(stack.section(stack.pictures(self.volume, self.voxels), along, at).swapaxes(0, 1), channel)

    def _brightness(self, values: Array, channel: int, limits: tuple[float, float] | None) -> Array:
        own = self.windows[channel]
        low, high = limits or (own.low, own.high)
        return ((values.astype(np.float32) - low) / (high - low)).clip(0, 1)

    def _values(self, index: int, channel: int) -> Array:
        if not 0 <= index < self.volume.slices:
            raise NotFoundError(f"The slices are 0 to {self.volume.slices - 1}.")
        return self._encoded(stack.pictures(self.volume, self.voxels)[index], channel)

    def _encoded(self, channels: Array, channel: int) -> Array:
        windows = self.windows
        if not 0 <= channel < len(windows):
            raise NotFoundError(f"The channels are 0 to {len(windows) - 1}.")
        if self.encoding == "rgb":
            return np.moveaxis(channels, 0, -1)
        if self.encoding == "int16":
            return channels[channel].astype("<i2")
        window = windows[channel]
        values = np.nan_to_num(channels[channel].astype(float) * window.gain, nan=window.low)
        return values.clip(-LARGEST_VALUE, LARGEST_VALUE).astype("<f4")
