"""What is made once for a table of classes, and kept: the classifier, its CAMs, and the pseudo labels.

Each stage's file appears whole or not at all, so a stopped round goes on after its last finished stage.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from torch import Tensor

from nextslice.arrays import Array
from nextslice.deal.classifier import ClassifierCard
from nextslice.durable import store_text, storing

FOLDER = "deal"


def decoders_path(model: Path) -> Path:
    """Return where the coarse and fine decoders that go with a model are kept."""
    return model.with_name("decoders.safetensors")


class Stages:
    """One classifier's folder in the state."""

    def __init__(self, state: Path, name: str) -> None:
        self.name = name
        self._folder = state / FOLDER / name
        self.classifier = self._folder / "classifier.safetensors"
        self.heads = self._folder / "heads.safetensors"

    @classmethod
    def of(cls, state: Path, card: ClassifierCard, classes: Mapping[str, str], seed: int) -> Self:
        """Open the folder that is named after all that the classifier depends on, so that other frames get another."""
        inputs = json.dumps([card.model_dump(mode="json"), sorted(classes.items()), seed])
        return cls(state, hashlib.sha256(inputs.encode()).hexdigest()[:16])

    def keys(self, stage: str) -> list[str] | None:
        """Return the frames that a finished stage has a map for."""
        index = self._folder / f"{stage}.json"
        return json.loads(index.read_bytes()) if index.exists() else None

    def read(self, stage: str) -> dict[str, Array] | None:
        """Return each frame's map, memory-mapped."""
        if (keys := self.keys(stage)) is None:
            return None
        return dict(zip(keys, np.asarray(np.load(self._folder / f"{stage}.npy", mmap_mode="r")), strict=True))

    def write(self, stage: str, keys: Sequence[str], size: tuple[int, int], batches: Iterable[Tensor]) -> None:
        with storing(self._folder / f"{stage}.npy") as temporary, temporary.open("wb") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": (len(keys), *size)}
            np.lib.format.write_array_header_1_0(file, header)
            for batch in batches:
                file.write(batch.byte().cpu().numpy().tobytes())
        store_text(self._folder / f"{stage}.json", json.dumps(list(keys)))

    def remove_others(self, but: str | None) -> None:
        for folder in self._folder.parent.iterdir():
            if folder.name not in (self.name, but):
                shutil.rmtree(folder)
