"""The pool's slices on the common grid, kept on disk and memory-mapped."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from nextslice.arrays import Array
from nextslice.dataset.cases import Case, SliceId
from nextslice.dataset.voxels import VoxelCache
from nextslice.durable import write_text
from nextslice.errors import ConflictError
from nextslice.model.inference.plan import Box, Plan
from nextslice.model.inference.prediction import NetworkInputs, Scan
from nextslice.model.networks.devices import Progress

logger = logging.getLogger(__name__)
SLICES_AT_ONCE = 16


class _Index(BaseModel):
    plan: Plan
    first_row: dict[str, int] = {}
    rows: int = 0


class PreparedSlices:
    """One file that only grows, so that thousands of frames need one mapping. It is safe to delete."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.plan, self._voxels = plan, VoxelCache(folder)
        self._data, self._index_path = folder / "slices.float16", folder / "slices.json"
        self._shape = (plan.channels, *plan.size)
        self._row_bytes = 2 * int(np.prod(self._shape))
        self._index = self._stored_index()
        self._rows: Array = np.empty((0, *self._shape), np.float16)
        self._boxes: dict[str, Box] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._index.first_row

    def __getitem__(self, slice_id: SliceId) -> Array:
        return self._rows[self._index.first_row[slice_id.key] + slice_id.slice]

    def with_boxes(self, slice_ids: Sequence[SliceId]) -> tuple[list[Array], list[Box]]:
        return [self[slice_id] for slice_id in slice_ids], [self._boxes[slice_id.key] for slice_id in slice_ids]

    def mean_pixels(self, keys: Sequence[str]) -> float:
        """Return how many pixels the network sees of a slice, on average over some volumes."""
        windows = [self._boxes[key].window(self.plan.size) for key in keys]
        return float(np.mean([window.height * window.width for window in windows]))

    def add(self, cases: Sequence[Case], progress: Progress) -> None:
        """Prepare the volumes that are not here yet."""
        self._index = self._stored_index()
        self._boxes |= {e.volume.key: self.plan.box(e.volume.slicing) for e in cases if e.volume.key not in self._boxes}
        missing = [case for case in cases if case.volume.key not in self]
        if missing:
            self._write_index()  # first, so that no index of another plan describes the new rows
            self._append(missing, progress)
        if self._index.rows:  # as a plain array, whose rows are several times quicker to take
            self._rows = np.asarray(np.memmap(self._data, np.float16, "r", shape=(self._index.rows, *self._shape)))

    def _append(self, cases: Sequence[Case], progress: Progress) -> None:
        index = self._index
        with self._data.open("ab") as file:
            file.truncate(index.rows * self._row_bytes)
            for done, case in enumerate(cases):
                progress(done, len(cases))
                try:
                    voxels = self._voxels.unpacked(case)
                    voxels = case.read().voxels if voxels is None else voxels
                except ConflictError as error:
                    logger.warning("Left out of this round: %s", error)
                    continue
                inputs = NetworkInputs(self.plan, Scan(voxels, case.volume.slicing, case.volume.intensity))
                for first in range(0, len(inputs), SLICES_AT_ONCE):
                    file.write(inputs[first : first + SLICES_AT_ONCE].half().numpy().tobytes())
                index.first_row[case.volume.key] = index.rows
                index.rows += case.volume.slices
            file.flush()
            os.fsync(file.fileno())
        self._write_index()

    def _stored_index(self) -> _Index:
        if self._index_path.exists() and self._data.exists():
            index = _Index.model_validate_json(self._index_path.read_bytes())
            if index.plan == self.plan and self._data.stat().st_size >= index.rows * self._row_bytes:
                return index
        return _Index(plan=self.plan)

    def _write_index(self) -> None:
        write_text(self._index_path, self._index.model_dump_json())
