"""An nnU-Net v2 data set. What nobody confirmed gets its ignore label, so that it can train on single slices."""

import json
import os
import re
from pathlib import Path

import numpy as np

from nextslice.arrays import Array, Mask
from nextslice.durable import write_text
from nextslice.errors import UserError
from nextslice.images.formats import nifti
from nextslice.images.formats.files import read_file
from nextslice.images.masks.counting import bounds
from nextslice.images.masks.record import SUFFIX
from nextslice.images.slicing import planes
from nextslice.labels.classes import MAX_CLASSES, ClassList
from nextslice.offline.export.labelled import Labelled

FINGERPRINT = "dataset_fingerprint.json"
PERCENTILES = {"min": 0, "percentile_00_5": 0.5, "median": 50, "percentile_99_5": 99.5, "max": 100}
SAMPLES_PER_CASE = 100_000
"""As in nnU-Net, every case counts alike, however large its structures are."""


class DataSet:
    """Its labels are 1..K whatever the classes' values, as nnU-Net wants. Nested classes become its regions.

    Args:
        folder: Where the files are written.
        out: What that folder is called once it is whole.
    """

    def __init__(self, folder: Path, out: Path, classes: ClassList, channels: int) -> None:
        if len(classes.names) == MAX_CLASSES or "ignore" in classes.names:
            raise UserError("nnU-Net needs the name `ignore`, and a value after the last class, for its ignore label.")
        self._folder = folder
        self._out = out
        self._classes = classes
        self._channels = channels
        self._cases: dict[str, Labelled] = {}
        self._written: list[Path] = []
        """The images to train on."""
        self._foreground: list[Array] = []
        self._has_ignored = False

    def add(self, item: Labelled, mask: Mask) -> None:
        """Write one case. This changes `mask`."""
        image = item.case.read()
        record = item.record(with_values=False)
        case = re.sub(r"[^A-Za-z0-9-]+", "_", item.name).strip("_") or "case"
        if case.lower() in self._cases:
            case += f"-{item.volume.key[:8]}"
        ignore = len(self._classes.names) + 1
        if item.unknown_classes:
            self._ignore_unknown(item, mask, ignore)
        side = "Ts" if item.known.is_test_case else "Tr"
        layout = image.layout.model_copy(update={"ndim": 3})
        for folder in (f"images{side}", f"labels{side}"):
            (self._folder / folder).mkdir(exist_ok=True)
        paths = [self._folder / f"images{side}/{case}_{channel:04d}.nii.gz" for channel in range(self._channels)]
        for channel, path in enumerate(paths):
            nifti.write(path, np.nan_to_num(image.voxels[channel % len(image.voxels)]), layout)  # nnU-Net refuses NaN
        nifti.write(self._folder / f"labels{side}/{case}.nii.gz", mask, layout)
        write_text(self._folder / "confirmed" / f"{case}{SUFFIX}", record.model_dump_json())
        self._cases[case.lower()] = item
        if item.known.is_test_case:
            return
        self._written += paths
        self._has_ignored |= bool((mask == ignore).any())
        if (inside := image.voxels[:, (mask > 0) & (mask < ignore)]).size:
            sample = np.random.default_rng(0).choice(np.nan_to_num(inside), SAMPLES_PER_CASE, axis=1)
            self._foreground.append(sample[np.arange(self._channels) % len(sample)])

    def _ignore_unknown(self, item: Labelled, mask: Mask, ignore: int) -> None:
        coverages = item.coverage
        for index, plane in enumerate(planes(mask, item.volume.axis)):
            if (coverage := coverages.get(index)) is None:
                plane[:] = ignore
                continue
            # Where a class is unknown, it may hide in the background, or in a class that it is nested in.
            for number in set(range(1, ignore)) - coverage.whole:
                plane[~coverage.flags(number) & np.isin(plane, [0, *self._classes.outer_classes(number)])] = ignore

    def finish(self) -> list[str]:
        """Write the data set's description, and return what its user must be told."""
        from nextslice.model.inference.plan import is_ct  # it brings torch, which no other format needs

        kind = "CT" if is_ct([item.volume.intensity for item in self._cases.values()]) else "zscore"
        legend = self._classes.legend
        # nnU-Net paints regions in the order that they are listed, so an outer one must come before those inside it.
        order = sorted(range(1, len(legend.names) + 1), key=lambda number: len(self._classes.outer_classes(number)))
        labels: dict[str, int | list[int]] = {}
        for number in order:
            structure = self._classes.with_inner(number)
            labels[legend.names[number - 1]] = structure if len(structure) > 1 else number
        is_sparse_ct = kind == "CT" and self._has_ignored and bool(self._foreground)
        description = {
            **({"regions_class_order": order} if legend.nested else {}),
            "channel_names": {str(channel): kind for channel in range(self._channels)},
            "labels": {"background": 0, **labels, "ignore": len(labels) + 1},
            "numTraining": len(self._written) // self._channels,
            "file_ending": ".nii.gz",
        }
        write_text(self._folder / "dataset.json", json.dumps(description, indent=1))
        notes = [self._write_fingerprint()] if is_sparse_ct else []
        if self._has_ignored and any(map(_is_cut_across, self._cases.values())):
            notes.append("nnU-Net's 2d configuration would cut across the labelled slices. Train 3d_fullres.")
        return notes

    def _write_fingerprint(self) -> str:
        """Give nnU-Net the intensities of the labelled structures. Its own would count all that is ignored."""
        spacings = []
        shapes = []
        shares = []
        for first in range(0, len(self._written), self._channels):
            channels = [read_file(path) for path in self._written[first : first + self._channels]]
            used = np.any([channel.voxels[0] != 0 for channel in channels], axis=0)
            box = bounds(used)
            shapes.append((used[box] if box else used).shape[::-1])  # it crops to what is not 0, and counts z first
            spacings.append(channels[0].layout.grid.spacing_mm[::-1].tolist())
            shares.append(np.prod(shapes[-1]) / used.size)
        intensities = {
            str(channel): {
                "mean": values.mean(),
                "std": values.std(),
                **dict(zip(PERCENTILES, np.percentile(values, list(PERCENTILES.values())), strict=True)),
            }
            for channel, values in enumerate(np.concatenate(self._foreground, axis=1).astype(float))
        }
        fingerprint = {
            "spacings": spacings,
            "shapes_after_crop": shapes,
            "median_relative_size_after_cropping": np.median(shares),
            "foreground_intensity_properties_per_channel": intensities,
        }
        text = json.dumps(fingerprint, indent=1)
        write_text(self._folder / FINGERPRINT, text)
        raw, preprocessed = (os.environ.get(f"nnUNet_{name}") for name in ("raw", "preprocessed"))
        if raw and preprocessed and self._out.resolve().parent == Path(raw).resolve():
            place = Path(preprocessed, self._out.resolve().name, FINGERPRINT)
            write_text(place, text)
            return f"nnU-Net will take the labelled structures' intensities from {place}. Plan without --clean."
        return (
            f"Copy {FINGERPRINT} into this data set's folder in nnUNet_preprocessed before you plan, and plan without "
            "--clean. Otherwise nnU-Net's scaling of the CT counts the unlabelled slices too."
        )


def _is_cut_across(item: Labelled) -> bool:
    """nnU-Net's 2D slices follow one another along the coarsest axis, or the last of equally coarse ones."""
    volume = item.volume
    return volume.slices > 1 and 2 - int(np.argmax(volume.layout.grid.spacing_mm[::-1])) != volume.axis
