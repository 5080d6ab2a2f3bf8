"""An nnU-Net v2 data set. What nobody confirmed gets its ignore label, so that it can train on single slices."""

import json
import re
from pathlib import Path

import numpy as np

from nextslice.annotations.classes import MAX_CLASSES, ClassList
from nextslice.arrays import Array
from nextslice.durable import write_text
from nextslice.errors import UserError
from nextslice.export.labelled import Labelled
from nextslice.images import nifti
from nextslice.images.formats import read_file
from nextslice.images.record import SUFFIX
from nextslice.images.slicing import planes
from nextslice.inference.plan import is_ct

SAMPLES_PER_CASE = 100_000
"""As in nnU-Net, every case counts alike, however large its structures are."""


class DataSet:
    """Its labels are 1..K whatever the classes' values, as nnU-Net wants. Nested classes become its regions."""

    def __init__(self, out: Path, classes: ClassList, channels: int) -> None:
        if len(classes.names) == MAX_CLASSES or "ignore" in classes.names:
            raise UserError("nnU-Net needs the name `ignore`, and a value after the last class, for its ignore label.")
        self._out, self._classes, self._channels = out, classes, channels
        self._cases: dict[str, Labelled] = {}
        self._written: list[Path] = []
        self._foreground: list[Array] = []
        self._has_ignored = False

    def add(self, item: Labelled) -> None:
        image, mask, record = item.case.read(), item.mask(), item.record(with_values=False)
        case = re.sub(r"[^A-Za-z0-9-]+", "_", item.name).strip("_") or "case"
        if case.lower() in self._cases:
            case += f"-{item.volume.key[:8]}"
        ignore = len(self._classes.names) + 1
        for index, plane in enumerate(planes(mask, record.axis)):
            if (coverage := item.coverage.get(index)) is None:
                plane[:] = ignore
                continue
            # Where a class is unknown, it may hide in the background, or in a class that it is nested in.
            for number in set(range(1, ignore)) - coverage.whole:
                plane[~coverage.flags(number) & np.isin(plane, [0, *self._classes.outer_classes(number)])] = ignore

        if (inside := image.voxels[0][(mask > 0) & (mask < ignore)]).size:
            self._foreground.append(np.random.default_rng(0).choice(np.nan_to_num(inside), SAMPLES_PER_CASE))
        self._has_ignored |= bool((mask == ignore).any())

        layout = image.layout.model_copy(update={"ndim": 3})
        for folder in ("imagesTr", "labelsTr"):
            (self._out / folder).mkdir(exist_ok=True)
        for channel in range(self._channels):
            voxels = np.nan_to_num(image.voxels[channel % len(image.voxels)])
            self._written.append(self._out / "imagesTr" / f"{case}_{channel:04d}.nii.gz")
            nifti.write(self._written[-1], voxels, layout)
        nifti.write(self._out / "labelsTr" / f"{case}.nii.gz", mask, layout)
        write_text(self._out / "confirmed" / f"{case}{SUFFIX}", record.model_dump_json())
        self._cases[case.lower()] = item

    def finish(self) -> None:
        kind = "CT" if is_ct([item.volume.intensity for item in self._cases.values()]) else "zscore"
        legend = self._classes.legend
        # nnU-Net paints regions in the order that they are listed, so an outer one must come before those inside it.
        order = sorted(range(1, len(legend.names) + 1), key=lambda number: len(self._classes.outer_classes(number)))
        labels: dict[str, int | list[int]] = {}
        for number in order:
            inner = sorted(inside for inside, outer in legend.nested if outer == number)
            labels[legend.names[number - 1]] = [number, *inner] if inner else number
        description = {
            **({"regions_class_order": order} if legend.nested else {}),
            "channel_names": {str(channel): kind for channel in range(self._channels)},
            "labels": {"background": 0, **labels, "ignore": len(labels) + 1},
            "numTraining": len(self._cases),
            "file_ending": ".nii.gz",
            **({"clipped_to": self._clip()} if kind == "CT" and self._has_ignored and self._foreground else {}),
        }
        write_text(self._out / "dataset.json", json.dumps(description, indent=1))

    def _clip(self) -> list[float]:
        """Clip the CT to the window of its labelled structures, and return that.

        nnU-Net clips CT to the percentiles of the foreground, but counts what is ignored as foreground. From images
        that are clipped already it takes the same window again, which it then applies to new ones too.
        """
        low, high = np.percentile(np.concatenate(self._foreground), [0.5, 99.5], method="nearest").tolist()
        for path in self._written if low < high else ():
            image = read_file(path)
            nifti.write(path, image.voxels[0].clip(low, high), image.layout)
        return [low, high] if low < high else []
