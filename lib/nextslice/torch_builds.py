"""Which build of PyTorch runs on this machine's graphics card.

The launcher asks before anything is installed, so this needs only the standard library of Python 3.8.
The limits are those of the PyTorch in requirements.lock, and a test compares them with its own table.
"""

from __future__ import annotations

import subprocess
import sys
from typing import NamedTuple

GENERAL = "general"
"""The build on PyPI. On Linux it is cu130, and elsewhere it is for the CPU."""
NOTE = "torch-build"
"""The file in the launcher's environment that names the build in it."""


class CudaBuild(NamedTuple):
    name: str
    oldest_driver: int
    capabilities: range
    """The compute capabilities that it has kernels for, times ten."""


CUDA_BUILDS = (CudaBuild("cu130", 580, range(75, 130)), CudaBuild("cu126", 525, range(50, 100)))


class Card(NamedTuple):
    """An NVIDIA card, with its compute capability times ten and its driver's major version."""

    name: str
    capability: int
    driver: int

    @property
    def cuda_build(self) -> str | None:
        """The newest build that runs on this card with its driver."""
        return next((build.name for build in self._builds if self.driver >= build.oldest_driver), None)

    @property
    def obstacle(self) -> str | None:
        """Why no build runs on it, or None if one does."""
        if not self._builds:
            return f"this release of PyTorch has no build for the {self.name}"
        if not self.cuda_build:
            needed = self._builds[-1].oldest_driver
            return f"the {self.name} needs NVIDIA's driver {needed} or later, and has {self.driver}"
        return None

    @property
    def _builds(self) -> list[CudaBuild]:
        return [build for build in CUDA_BUILDS if self.capability in build.capabilities]


def best_card() -> Card | None:
    """Return the newest card that the driver lists, or None if there is none or it cannot say."""
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout
        cards = [_parse(line) for line in listing.splitlines() if line.strip()]
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return max(cards, key=lambda card: card.capability, default=None)


def build_for(card: Card | None, system: str = sys.platform) -> str:
    """Return the build to install. PyPI's is preferred where it is the same, since every mirror has it."""
    build = (card and card.cuda_build) or "cpu"
    on_pypi = "cu130" if system == "linux" else "cpu"
    return GENERAL if build == on_pypi else build


def _parse(line: str) -> Card:
    name, capability, driver = line.rsplit(",", 2)
    return Card(name.strip(), round(float(capability) * 10), int(driver.partition(".")[0]))
