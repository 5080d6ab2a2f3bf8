"""`nextslice predict`: a mask for every image in a folder."""

from pathlib import Path

from rich.progress import MofNCompleteColumn, Progress

from nextslice.durable import replacing
from nextslice.errors import UserError
from nextslice.export.run import claim_folder
from nextslice.images.detached import data_files
from nextslice.images.discover import Listing, discover
from nextslice.images.formats import OWN_MASK_SUFFIX, format_of, reading, split_suffix, write_mask
from nextslice.images.grid import Plane
from nextslice.images.source import Source
from nextslice.inference.model import Model, scan_for
from nextslice.storage.paths import is_state_folder


def predict_folder(model: Model, images: Path, out: Path, *, plane: Plane | None = None) -> tuple[int, list[str]]:
    """Segment a folder or a file. Returns how many masks were written, and why each other file has none."""
    listing, segmenter = _listing(images), model.segmenter()
    problems, count = [f"{skipped.file}: {skipped.reason}." for skipped in listing.skipped if not skipped.is_note], 0
    for note in (skipped for skipped in listing.skipped if skipped.is_note):
        print(f"{note.file}: {note.reason}.")
    claim_folder(out, outside=[images], called="the folder of images")
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn()) as progress:
        for source in progress.track(listing.sources, description="Segmenting"):
            try:
                image = source.read()
                axis = image.layout.grid.slicing_axis(plane or model.card.plane or "axial")
                mask = segmenter.mask(scan_for(model.card.plan, image, axis))
                with replacing(out / (source.name + OWN_MASK_SUFFIX[image.layout.format])) as temporary:
                    write_mask(temporary, mask, image.layout)
                count += 1
            except UserError as error:
                problems.append(f"{source.name}: {error}.")
    return count, problems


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
