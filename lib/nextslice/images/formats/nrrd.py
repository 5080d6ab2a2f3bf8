"""NRRD and 3D Slicer's `.seg.nrrd`, through ITK."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from nextslice.arrays import Array
from nextslice.images.formats import itk
from nextslice.images.image import Image, Layout, SizeCheck


class Segment(NamedTuple):
    """A class as a `.seg.nrrd` describes it."""

    name: str
    value: int
    colour: str
    """As #rrggbb."""
    layer: int = 0
    """Segments that overlap lie in different layers, which are the file's channels."""


def read(path: Path, check: SizeCheck) -> Image:
    return itk.read(path, "NrrdImageIO", check)


def write(path: Path, voxels: Array, layout: Layout, *, segments: Sequence[Segment] = ()) -> None:
    """Write voxels of (X, Y, Z) or (C, X, Y, Z). `segments` names a mask's values as 3D Slicer does."""
    image = sitk.GetImageFromArray(np.ascontiguousarray(voxels.T), isVector=voxels.ndim == 4)
    for number, (name, value, rgb, layer) in enumerate(segments):
        colour = " ".join(f"{part / 255:.3f}" for part in bytes.fromhex(rgb[1:]))
        tags = {"ID": f"Segment_{number + 1}", "Name": name, "Layer": layer, "LabelValue": value, "Color": colour}
        tags["Extent"] = " ".join(f"0 {length - 1}" for length in voxels.shape[-3:])
        for tag, content in tags.items():
            image.SetMetaData(f"Segment{number}_{tag}", str(content))
    itk.set_grid(image, layout.itk_grid or layout.grid)
    if layout.format == "nrrd" and layout.ndim == 2 and not segments:
        image = image[:, :, 0]
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
