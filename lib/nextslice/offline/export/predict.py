"""`nextslice predict`: a mask for every image in a folder."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rich.progress import MofNCompleteColumn, Progress

from nextslice.dataset.cases import Case, Volume
from nextslice.dataset.state.mounts import keep_copies_off_plain_disks
from nextslice.dataset.state.paths import is_state_folder
from nextslice.errors import UserError
from nextslice.images.discover import Listing, discover
from nextslice.images.formats.detached import data_files
from nextslice.images.formats.files import format_of, reading, split_suffix
from nextslice.images.grid import Plane
from nextslice.images.image import Image
from nextslice.images.joining import APART
from nextslice.images.slicing import Slicing
from nextslice.images.source import Source
from nextslice.images.summary import content_key, intensities
from nextslice.labels.classes import ClassList
from nextslice.labels.snapshot import Snapshot
from nextslice.model.inference.doubt import mask_and_doubt
from nextslice.model.inference.limits import Limits
from nextslice.model.inference.model import Model
from nextslice.model.inference.prediction import Scan
from nextslice.offline.export.folder import filling
from nextslice.offline.export.labelled import Labelled, Predicted
from nextslice.offline.export.model import own_classes, segmenters_of
from nextslice.offline.export.writer import DICOM_FORMATS, Format, MaskWriter


@dataclass
class Remarks:
    """What is to be said about the masks, by the names of their cases."""

    warnings: dict[str, str] = field(default_factory=dict)
    changes: dict[str, str] = field(default_factory=dict)


class _Predictor:
    """Segments images, each once it has been checked against the model's limits."""

    def __init__(self, model: Model, study: Snapshot | None, classes: ClassList) -> None:
        self.remarks = Remarks()
        self._classes = classes
        self._segmenter_of = segmenters_of(model, classes, study)
        self._limits = Limits(model.card.plan, model.card.experience)

    def labelled(self, case: Case, image: Image) -> Labelled:
        volume = case.volume
        scan = Scan(image.voxels, Slicing.of(image.layout.grid, volume.axis), volume.intensity)
        fitted = self._limits.fit(scan, case.source.channel_names, is_placed=image.layout.is_placed)
        if segmenter := self._segmenter_of(image):
            mask, doubt = mask_and_doubt(segmenter, fitted.scan)
        else:
            mask, doubt = np.zeros(image.layout.grid.shape, np.uint8), 0.0
        warning = " ".join(fitted.warnings)
        if warning:
            self.remarks.warnings[case.name] = warning
        if fitted.changes:
            self.remarks.changes[case.name] = " ".join(fitted.changes)
        predicted = Predicted(fitted.measured, doubt, warning)
        return Labelled(case.name, volume, self._classes, "predicted", lambda: mask, case, predicted=predicted)


def predict_folder(
    model: Model,
    study: Snapshot | None,
    images: Path,
    out: Path,
    *,
    kind: Format | None = None,
    plane: Plane | None = None,
) -> tuple[MaskWriter, Remarks]:
    """Segment a folder or a file. By default, each mask has its image's own format."""
    keep_copies_off_plain_disks(images)
    classes = study.labels.classes if study else own_classes(model)
    listing = _listing(images, _channels_of(model))
    predictor = _Predictor(model, study, classes)
    for note in (skipped for skipped in listing.skipped if skipped.is_note):
        print(f"{note.file}: {note.reason}.")
    with (
        filling(out, outside=[images], called="the folder of images") as folder,
        Progress(*Progress.get_default_columns(), MofNCompleteColumn()) as progress,
    ):
        writer = MaskWriter(folder, out, kind, "predicted", classes, model.card.plan.channels)
        writer.problems += [f"{each.file}: {each.reason}." for each in listing.skipped if not each.is_note]
        for source in progress.track(listing.sources, description="Segmenting"):
            try:
                item = predictor.labelled(*_read(source, plane or model.card.plane or "axial", kind))
            except UserError as error:
                writer.problems.append(f"{source.name}: {error}.")
            else:
                writer.add(item)
        writer.finish(f"{name}: {change}" for name, change in predictor.remarks.changes.items())
    return writer, predictor.remarks


def _read(source: Source, plane: Plane, kind: Format | None) -> tuple[Case, Image]:
    signature = source.signature()
    image = source.read()
    # Hashing takes as long as a small network does, and only some formats need it.
    key = content_key(image) if kind in (*DICOM_FORMATS, "nnunet") else ""
    axis = image.layout.grid.slicing_axis(plane)
    volume = Volume(key=key, layout=image.layout, axis=axis, intensity=intensities(image))
    return Case(source, signature, volume, np.empty(0)), image


def _channels_of(model: Model) -> tuple[str, ...] | None:
    """Scans are joined as they were for the model."""
    names = model.card.experience.channel_names if model.card.experience else ()
    return names or (APART if model.card.plan.channels == 1 else None)


def _listing(images: Path, channels: tuple[str, ...] | None) -> Listing:
    if images.is_file():
        try:
            format_of(images.name)
        except UserError as error:
            raise UserError(f"{images}: {error}. For DICOM, name the folder.") from error
        with reading(images):
            return Listing([Source(split_suffix(images.name)[0], (images,), data=data_files(images, images.parent))])
    if not images.is_dir():
        raise UserError(f"There is no image or folder at {images}.")
    listing = discover(images, exclude=is_state_folder, channels=channels)
    if not (listing.sources or listing.skipped):
        masks = ", only files that are named like masks" if listing.masks else ""
        raise UserError(f"{images} holds no image{masks}.")
    return listing
