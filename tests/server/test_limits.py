"""A full disk, and files that promise or unpack to more than the stated limits."""

import gzip
import shutil
import subprocess
import sys
import zlib

import nibabel as nib
import numpy as np
import PIL.Image
import pytest

from nextslice.errors import TooLargeError
from nextslice.images import discover
from nextslice.images.image import check_size
from tests import needs
from tests.servers import CHECKOUT

OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
CAPPED = """
import resource, sys, time
from pathlib import Path
import numpy as np, psutil
from nextslice.errors import UserError
from nextslice.images.formats.files import read_file
from nextslice.images.grid import Grid
from nextslice.images.image import Layout
from nextslice.images.masks.reading import read_mask
small = Layout(format="nifti", grid=Grid.of((12, 10, 6), np.eye(4)))
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**28,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 5,) * 2)
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        read_mask(path, small, ["a"]) if path.name.startswith("mask") else read_file(path)
    except UserError as error:
        print(path.name, error)
"""


def test_a_full_disk_gives_an_error_and_leaves_the_old_state_whole(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, "true"], check=False).returncode:
        needs.missing("unshare, to mount a small file system")
    command = [*OWN_MOUNTS, sys.executable, "-m", "tests.server.full_disk", tmp_path]
    assert subprocess.check_output(command, cwd=CHECKOUT, text=True, timeout=900).endswith("whole\n")


def nifti(shape, dtype=np.uint8, *, rest=b"\0" * 4, offset=352):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header["vox_offset"] = offset
    return gzip.compress(header.binaryblock + rest)


def test_what_is_past_a_limit_is_refused_in_little_memory_and_time(tmp_path):
    gigabyte_of_zeros = gzip.compress(bytes(2**24)) * 64
    long_extension = b"\1\0\0\0" + (2**30).to_bytes(4, "little")
    nrrd = "NRRD0004\ntype: {}\ndimension: 3\nsizes: {}\nendian: little\nencoding: gzip\n\n"
    mha = "NDims = 3\nDimSize = {}\nElementType = MET_UCHAR\nCompressedData = True\nElementDataFile = LOCAL\n"
    files = {
        "voxels.nii.gz": nifti((4000, 4000, 4000)) + gigabyte_of_zeros,
        "bytes.nii.gz": nifti((1024, 1024, 1024), np.float64) + gigabyte_of_zeros,
        "extension.nii.gz": nifti((2, 2, 2), rest=long_extension) + gigabyte_of_zeros,
        "offset.nii.gz": nifti((2, 2, 2), offset=2**30) + gigabyte_of_zeros,
        "voxels.nrrd": nrrd.format("uchar", "4000 4000 4000").encode() + gigabyte_of_zeros,
        "slices.nrrd": nrrd.format("uchar", "1 1 1000000000").encode() + gigabyte_of_zeros,
        "voxels.mha": mha.format("4000 4000 4000").encode() + zlib.compress(bytes(99)),
        "mask.nii.gz": nifti((1000, 1000, 1000)) + gigabyte_of_zeros,
        "mask.nrrd": nrrd.format("uchar", "1000 1000 1000").encode() + gigabyte_of_zeros,
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for name in ("pixels.png", "pixels.tif"):
        PIL.Image.new("1", (9000, 9000)).save(tmp_path / name, compression="group4")
    lines = subprocess.check_output([sys.executable, "-c", CAPPED, tmp_path], text=True, timeout=300).splitlines()
    assert len(lines) == len(files) + 2
    assert [line for line in lines if ("the image's 12 × 10 × 6" if "mask" in line else "limit") not in line] == []


def test_an_ordinary_large_ct_is_within_the_limits_and_too_many_files_are_not(tmp_path, monkeypatch):
    check_size((512, 512, 2000), 8)
    monkeypatch.setattr(discover, "MAX_FILES", 2)
    for name in "abc":
        (tmp_path / name).touch()
    with pytest.raises(TooLargeError, match="limit of 2 files"):
        discover.discover(tmp_path)
