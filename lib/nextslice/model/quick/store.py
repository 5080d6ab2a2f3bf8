"""The store of frozen features: one file a slice, which the server and its worker both read and fill."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch

from nextslice.dataset.cases import Case
from nextslice.dataset.voxels import VoxelCache
from nextslice.durable import PARTIAL, replacing
from nextslice.model.inference.plan import Box
from nextslice.model.quick.encoder import Encoder, Features

EDITION = 1
"""Counts up when slices are encoded differently."""
MAX_SLICES = 1024
"""At 0.75 MB each. A round needs about a third of that, however large the pool is."""
SPARED_BYTES = 2**32
"""With less free space, nothing is stored. The labels share the disk, and must never go short."""


class FeatureStore:
    """Keeps the features that were used last. Its folder is safe to delete. It is for one thread."""

    def __init__(self, cache: Path, weights: Path | None, device: torch.device) -> None:
        self._folder = cache / "features"
        self._voxels = VoxelCache(cache)
        self._weights = weights
        self._device = device
        self._encoder: Encoder | None = None

    @property
    def has_encoder(self) -> bool:
        return self._encoder is not None

    def load_encoder(self) -> Encoder:
        """Return the encoder, or raise a `UserError` if its weights cannot be had. A later call tries again."""
        if self._encoder is None:
            self._encoder = Encoder(self._weights, self._device)
        return self._encoder

    def has(self, case: Case, index: int) -> bool:
        return self._path(case, index).exists()

    def of(self, case: Case, index: int) -> Features:
        """Return a slice's features. Those that are not stored are made now."""
        path = self._path(case, index)
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:
            os.utime(path)
            return Features(stored["patches"], Box(*stored["box"].tolist()))
        volume = case.volume
        features = self.load_encoder().encode(volume.slicing.stack(self._voxels.of(case))[index], volume.intensity)
        with suppress(OSError):  # they are then made again next time
            self._keep(features, path)
        return features

    def _path(self, case: Case, index: int) -> Path:
        return self._folder / f"{EDITION}-{case.volume.key}-{case.volume.axis}-{index}.npz"

    def _keep(self, features: Features, path: Path) -> None:
        if shutil.disk_usage(self._folder.parents[1]).free < SPARED_BYTES:
            return
        box = features.box
        with replacing(path) as temporary:
            np.savez(temporary, patches=features.patches, box=[box.top, box.left, box.height, box.width])
        files = [file for file in os.scandir(self._folder) if not file.name.startswith(PARTIAL)]
        if len(files) > MAX_SLICES:
            for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)[:-MAX_SLICES]:
                Path(file).unlink(missing_ok=True)
