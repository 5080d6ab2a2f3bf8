"""`nextslice predict`: a mask for every image in a folder."""

from functools import partial
from pathlib import Path

import numpy as np
from rich.progress import MofNCompleteColumn, Progress

from nextslice.dataset.cases import Case, Volume
from nextslice.dataset.state.paths import is_state_folder
from nextslice.errors import UserError
from nextslice.images.discover import Listing, discover
from nextslice.images.formats.detached import data_files
from nextslice.images.formats.files import format_of, reading, split_suffix
from nextslice.images.grid import Plane
from nextslice.images.source import Source
from nextslice.images.summary import content_key, intensities
from nextslice.labels.snapshot import Snapshot
from nextslice.model.inference.model import Model
from nextslice.offline.export.folder import filling
from nextslice.offline.export.labelled import Labelled
from nextslice.offline.export.model import masks_of, own_classes
from nextslice.offline.export.writer import DICOM_FORMATS, Format, MaskWriter


def predict_folder(
    model: Model,
    study: Snapshot | None,
    images: Path,
    out: Path,
    *,
    kind: Format | None = None,
    plane: Plane | None = None,
) -> MaskWriter:
    """Segment a folder or a file. By default, each mask has its image's own format."""
    classes = study.labels.classes if study else own_classes(model)
    listing = _listing(images)
    predict = masks_of(model, classes, study)
    for note in (skipped for skipped in listing.skipped if skipped.is_note):
        print(f"{note.file}: {note.reason}.")
    with (
        filling(out, outside=[images], called="the folder of images") as folder,
        Progress(*Progress.get_default_columns(), MofNCompleteColumn()) as progress,
    ):
        writer = MaskWriter(folder, out, kind, "predicted", classes, model.card.plan.channels)
        writer.problems += [f"{each.file}: {each.reason}." for each in listing.skipped if not each.is_note]
        for source in progress.track(listing.sources, description="Segmenting"):
            signature = source.signature()
            try:
                image = source.read()
            except UserError as error:
                writer.problems.append(f"{source.name}: {error}.")
                continue
            axis = image.layout.grid.slicing_axis(plane or model.card.plane or "axial")
            # Hashing and measuring take as long as a small network does, and only some formats need them.
            key = content_key(image) if kind in (*DICOM_FORMATS, "nnunet") else ""
            intensity = intensities(image) if kind == "nnunet" else ()
            volume = Volume(key=key, layout=image.layout, axis=axis, intensity=intensity)
            case = Case(source, signature, volume, np.empty(0))
            writer.add(Labelled(source.name, volume, classes, "predicted", partial(predict, image, axis), case))
        writer.finish()
    return writer


def _listing(images: Path) -> Listing:
    if images.is_file():
        try:
            format_of(images.name)
        except UserError as error:
            raise UserError(f"{images}: {error}. For DICOM, name the folder.") from error
        with reading(images):
            return Listing([Source(split_suffix(images.name)[0], (images,), data=data_files(images, images.parent))])
    if not images.is_dir():
        raise UserError(f"There is no image or folder at {images}.")
    listing = discover(images, exclude=is_state_folder)
    if not (listing.sources or listing.skipped):
        masks = ", only files that are named like masks" if listing.masks else ""
        raise UserError(f"{images} holds no image{masks}.")
    return listing
