"""An nnU-Net v2 data set. What nobody confirmed gets its ignore label, so that it can train on single slices."""

import json
import re
from pathlib import Path

import numpy as np

from nextslice.durable import write_text
from nextslice.errors import UserError
from nextslice.export.labelled import Labelled
from nextslice.images import nifti
from nextslice.images.record import SUFFIX
from nextslice.images.slicing import planes
from nextslice.inference.plan import is_ct
from nextslice.settings import MAX_CLASSES


class DataSet:
    def __init__(self, out: Path, classes: tuple[str, ...], channels: int) -> None:
        if len(classes) == MAX_CLASSES or "ignore" in classes:
            raise UserError("nnU-Net needs the name `ignore`, and a value after the last class, for its ignore label.")
        self._out, self._classes, self._channels = out, classes, channels
        self._cases: dict[str, Labelled] = {}

    def add(self, item: Labelled) -> None:
        image, mask, record = item.case.read(), item.mask(), item.record
        case = re.sub(r"[^A-Za-z0-9-]+", "_", item.name).strip("_") or "case"
        case += f"-{item.volume.key[:8]}" * (case.lower() in self._cases)
        # On a slice that leaves a class out, the background may hold that class.
        unsure = planes(mask, record.axis) == 0
        unsure[record.by_answer().get(record.classes, [])] = False
        planes(mask, record.axis)[unsure] = len(self._classes) + 1

        layout = image.layout.model_copy(update={"ndim": 3})
        for folder in ("imagesTr", "labelsTr"):
            (self._out / folder).mkdir(exist_ok=True)
        for channel in range(self._channels):
            voxels = np.nan_to_num(image.voxels[channel % len(image.voxels)])
            nifti.write(self._out / "imagesTr" / f"{case}_{channel:04d}.nii.gz", voxels, layout)
        nifti.write(self._out / "labelsTr" / f"{case}.nii.gz", mask, layout)
        write_text(self._out / "confirmed" / f"{case}{SUFFIX}", record.model_dump_json())
        self._cases[case.lower()] = item

    def finish(self) -> None:
        kind = "CT" if is_ct([item.volume.intensity for item in self._cases.values()]) else "zscore"
        description = {
            "channel_names": {str(channel): kind for channel in range(self._channels)},
            "labels": {name: value for value, name in enumerate(("background", *self._classes, "ignore"))},
            "numTraining": len(self._cases),
            "file_ending": ".nii.gz",
        }
        write_text(self._out / "dataset.json", json.dumps(description, indent=1))
