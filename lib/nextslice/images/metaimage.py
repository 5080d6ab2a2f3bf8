"""MetaImage's single-file form, `.mha`, through ITK."""

import re
from pathlib import Path

from nextslice.errors import UserError
from nextslice.images import itk
from nextslice.images.image import Image, SizeCheck

MAX_HEADER_BYTES = 2**20


def read(path: Path, check: SizeCheck) -> Image:
    with path.open("rb") as file:
        start = file.read(MAX_HEADER_BYTES)
    # A header may name any file on this machine as its voxels, and ITK would open it.
    places = re.findall(rb"(?is)ElementDataFile(.{0,40})", start)
    if not places:
        raise UserError("it has no complete MetaImage header")
    if len(places) > 1 or not re.match(rb" *= *(LOCAL|Local|local) *\r?\n", places[0]):
        raise UserError("its voxels are in another file; save it as a single .mha")
    return itk.read(path, "MetaImageIO", check)
