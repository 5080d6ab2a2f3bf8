"""Files that look like images but are not read, and what to do about each kind."""

from pathlib import Path

from nextslice.images.formats import archive

SLIDE = "it is a whole slide, which is not read; export regions of it as PNG or TIFF, as QuPath can"
ADVICE = {
    (".7z", ".rar", ".iso", *archive.SUFFIXES): "unpack this archive",
    (".gz", ".bz2", ".xz", ".zst"): "decompress it",
    (".svs", ".ndpi", ".mrxs", ".scn", ".vsi", ".bif"): "export regions of this slide as PNG or TIFF, as QuPath can",
    (".czi", ".lif", ".nd2", ".lsm", ".oib", ".oif", ".oir", ".ims", ".dv", ".stk", ".zarr", ".n5", ".dm3", ".dm4"): (
        "convert it to OME-TIFF, as Bio-Formats can"
    ),
    (".npy", ".npz", ".h5", ".hdf5", ".hdf", ".mat"): "save its array as NIfTI or TIFF, with its spacing",
    (".par", ".rec"): "convert it to NIfTI, as dcm2niix can",
    (".mnc", ".vtk", ".vti", ".gipl", ".mrc", ".brik", ".head", ".mif", ".am", ".isq", ".aim", ".fits", ".v"): (
        "convert it to NIfTI or NRRD"
    ),
    (".heic", ".heif", ".avif", ".jxl", ".j2k", ".jfif", ".psd", ".tga", ".exr", ".dng", ".cr2", ".nef", ".pbm"): (
        "save it as PNG"
    ),
    (".e2e", ".fda", ".fds", ".oct", ".vol"): "export it as DICOM or TIFF",
    (".flv", ".ogv", ".3gp", ".mts"): "convert this video to MP4",
}
RAW = (".raw", ".zraw", ".img")
TEXT = (".txt", ".csv", ".tsv", ".json", ".xml", ".log")


def why_unread(path: Path) -> str | None:
    """Say what to do about a file in a format that is not read. None if it does not look like an image."""
    name = path.name.lower()
    if name.endswith(RAW):
        return "it holds bare voxels, and no header names it; put its .mhd, .nhdr or .hdr file beside it"
    if path.stem.lower().endswith(TEXT):  # a compressed table
        return None
    return next(
        (f"this format is not read; {advice}" for kinds, advice in ADVICE.items() if name.endswith(kinds)), None
    )
