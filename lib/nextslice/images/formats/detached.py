"""Headers whose voxels are in another file. A header may name any file on this machine, and ITK would open it."""

import re
from pathlib import Path

from nextslice.errors import UserError
from nextslice.images.formats import tiff

MAX_HEADER_BYTES = 2**20
SUFFIXES = (".mhd", ".nhdr", ".hdr")


def named_files(path: Path) -> tuple[Path, ...]:
    """Return the other files that hold the voxels of a MetaImage, NRRD, Analyze or OME header."""
    suffix = path.suffix.lower()
    if suffix in (".tif", ".tiff"):
        return tiff.other_files(path)
    if suffix == ".hdr":
        return (path.with_suffix(".IMG" if path.suffix.isupper() else ".img"),)
    if suffix not in (".mha", ".mhd", ".nrrd", ".nhdr"):
        return ()
    with path.open("rb") as file:
        start = file.read(MAX_HEADER_BYTES)
    names = _metaimage_names(start) if suffix.startswith(".m") else _nrrd_names(start)
    if len(names) > 1 or any(re.search(r"^LIST|%|[\0\r]", name) for name in names):
        raise UserError("its voxels are in another file, or in a list of them; save it as a single file")
    return tuple(path.parent / name for name in names)


def data_files(path: Path, root: Path) -> tuple[Path, ...]:
    return checked(named_files(path), path, root)


def checked(files: tuple[Path, ...], path: Path, root: Path) -> tuple[Path, ...]:
    """Return the files that the header `path` names, if they are inside `root`, or beside a header linked from it."""
    for file in files:
        if not (file.resolve().is_relative_to(root.resolve()) or file.resolve().parent == path.resolve().parent):
            raise UserError("its voxels are in another file, outside the folder; copy that beside it, and name it so")
        if not file.is_file():
            raise UserError(f"its voxels are in {file.name}, which is missing")
    return files


def _metaimage_names(start: bytes) -> list[str]:
    places = re.findall(rb"(?i)ElementDataFile([^\n]*)", start)
    if not places:
        raise UserError("it has no complete MetaImage header")
    found = re.fullmatch(rb" *= *([^\s=:~].*?)\s*", places[0])
    if len(places) > 1 or not found:
        raise UserError("its voxels are in another file, which its header does not name plainly")
    return [] if found[1] in (b"LOCAL", b"Local", b"local") else [found[1].decode(errors="surrogateescape")]


def _nrrd_names(start: bytes) -> list[str]:
    header, *data = re.split(rb"\n\r?\n", start, maxsplit=1)
    names = re.findall(rb"(?i)[\r\n]\s*data ?file\s*:[ \t]*([^\r\n]*)", header)
    if not (data or names) or not header.startswith(b"NRRD"):
        raise UserError("it has no complete NRRD header")
    return [name.decode(errors="surrogateescape") for name in names]
