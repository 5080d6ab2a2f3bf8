"""NRRD and 3D Slicer's `.seg.nrrd`, through ITK."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images import itk
from nextslice.images.image import Image, Layout, SizeCheck

MAX_HEADER_BYTES = 2**20


class Segment(NamedTuple):
    """A class as a `.seg.nrrd` describes it."""

    name: str
    value: int
    colour: str
    """As #rrggbb."""


def read(path: Path, check: SizeCheck) -> Image:
    _refuse_detached_data(path)
    return itk.read(path, "NrrdImageIO", check)


def write(path: Path, voxels: Array, layout: Layout, *, segments: Sequence[Segment] = ()) -> None:
    """Write voxels of (X, Y, Z) or (C, X, Y, Z). `segments` names a mask's values as 3D Slicer does."""
    image = sitk.GetImageFromArray(np.ascontiguousarray(voxels.T), isVector=voxels.ndim == 4)
    for number, (name, value, rgb) in enumerate(segments):
        colour = " ".join(f"{part / 255:.3f}" for part in bytes.fromhex(rgb[1:]))
        tags = {"ID": f"Segment_{number + 1}", "Name": name, "Layer": 0, "LabelValue": value, "Color": colour}
        tags["Extent"] = " ".join(f"0 {length - 1}" for length in voxels.shape)
        for tag, content in tags.items():
            image.SetMetaData(f"Segment{number}_{tag}", str(content))
    itk.set_grid(image, layout.itk_grid or layout.grid)
    if layout.format == "nrrd" and layout.ndim == 2 and not segments:
        image = image[:, :, 0]
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)


def _refuse_detached_data(path: Path) -> None:
    """Refuse a header that names another file as its voxels: ITK would open any file on this machine."""
    with path.open("rb") as file:
        header, *data = re.split(rb"\n\r?\n", file.read(MAX_HEADER_BYTES), maxsplit=1)
    if re.search(rb"(?i)[\r\n]\s*data ?file\s*:", header):
        raise UserError("its voxels are in another file; save it as a single .nrrd")
    if not data or not header.startswith(b"NRRD"):
        raise UserError("it has no complete NRRD header")
