"""Slices as the bytes that a browser displays."""

import math
import threading
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from cachetools import LRUCache
from pydantic import BaseModel

from nextslice.arrays import Array
from nextslice.dataset.cases import Case, Volume
from nextslice.dataset.volume_cache import volume_cache
from nextslice.errors import NotFoundError
from nextslice.images.intensity import Intensity
from nextslice.web import stack

CACHE_BYTES = 2**29
CACHED_VOLUMES = 16
USABLE_WIDTHS = (1e2, 1e6)
"""Of a grey window. OHIF's arithmetic takes grey values for whole numbers, and its shaders are float32."""
LARGEST_VALUE = 1e30

Encoding = Literal["rgb", "int16", "float32"]


class Window(BaseModel, frozen=True):
    """The grey values that first show as black and white, once multiplied by `gain` as the pixels are."""

    low: float
    high: float
    gain: float = 1

    @classmethod
    def of(cls, intensity: Intensity, encoding: Encoding) -> Self:
        if encoding == "rgb":
            return cls(low=0, high=255)
        width = (intensity.high - intensity.low) or abs(intensity.low) or 1
        usable = encoding == "int16" or USABLE_WIDTHS[0] <= width <= USABLE_WIDTHS[1]
        gain = 1 if usable else 10.0 ** (3 - math.floor(math.log10(width)))
        return cls(low=intensity.low * gain, high=(intensity.low + width) * gain, gain=gain)


@dataclass(frozen=True)
class Pixels:
    volume: Volume
    voxels: Array

    @property
    def encoding(self) -> Encoding:
        if stack.is_photograph(self.volume) and len(self.voxels) == 3 and self.voxels.dtype == np.uint8:
            return "rgb"
        return "int16" if np.can_cast(self.voxels.dtype, np.int16) else "float32"

    @property
    def windows(self) -> list[Window]:
        """One for each channel that can be chosen. Red, green and blue are shown together."""
        intensities = self.volume.intensity[:1] if self.encoding == "rgb" else self.volume.intensity
        return [Window.of(intensity, self.encoding) for intensity in intensities]

    def picture(self, index: int, channel: int) -> bytes:
        """Row by row, little-endian."""
        return self._values(index, channel).tobytes()

    def shades(self, index: int) -> Array:
        """The first channel through its window, as bytes."""
        window = self.windows[0]
        shares = (self._values(index, 0).astype(np.float32) - window.low) / (window.high - window.low)
        return np.ascontiguousarray(np.rint(255 * shares.clip(0, 1)), np.uint8)

    def _values(self, index: int, channel: int) -> Array:
        windows = self.windows
        if not (0 <= index < self.volume.slices and 0 <= channel < len(windows)):
            raise NotFoundError(f"The slices are 0 to {self.volume.slices - 1}, the channels 0 to {len(windows) - 1}.")
        channels = stack.pictures(self.volume, self.voxels)[index]
        if self.encoding == "rgb":
            return np.moveaxis(channels, 0, -1)
        if self.encoding == "int16":
            return channels[channel].astype("<i2")
        window = windows[channel]
        values = np.nan_to_num(channels[channel].astype(float) * window.gain, nan=window.low)
        return values.clip(-LARGEST_VALUE, LARGEST_VALUE).astype("<f4")


class OpenVolumes:
    """The volumes last shown, so that scrolling does not read a file again for each slice."""

    def __init__(self, limit_bytes: int = CACHE_BYTES) -> None:
        self._kept: LRUCache[str, Pixels] = volume_cache(limit_bytes, CACHED_VOLUMES, lambda kept: kept.voxels.nbytes)
        self._keeping = threading.Lock()
        self._reading = [threading.Lock() for _ in range(CACHED_VOLUMES)]

    def of(self, case: Case) -> Pixels:
        """Callers that want the same volume at the same time share one read."""
        key = case.volume.key
        with self._reading[hash(key) % len(self._reading)]:
            with self._keeping:
                pixels = self._kept.get(key)
            if pixels is None:
                pixels = Pixels(case.volume, case.read().voxels)
                with self._keeping:
                    self._kept[key] = pixels
            return pixels
