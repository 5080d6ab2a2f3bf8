"""Pack what a GPU host with no network needs to run the GPU tests, `gpu.py` and `nextslice benchmark`.

    python benchmarks/bare_host.py site.tar.xz

The host has Python 3.12 on x86-64 Linux, with PyTorch and the usual scientific packages; docs/gpu.md lists them.
The archive is small, as it leaves out OHIF, the charts, and the libraries for DICOM's pixels, NRRD and MetaImage.
"""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
LEFT_OUT = ("SimpleITK", "itk", "pydicom_seg", "girder_client", "google/auth/transport/requests")
"""These are imported at the start. NIfTI, PNG and JPEG files are read without them, like any that ITK cannot open."""
IN_THEIR_PLACE = """
class _LeftOut:
    def __getattr__(self, name):
        return (lambda on: None) if name == "SetGlobalWarningDisplay" else self

    def __call__(self, *arguments, **options):
        raise RuntimeError(f"{__name__} was not brought to this host. Use NIfTI, PNG or JPEG files.")


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _LeftOut()
"""
UNUSED = ("monailabel/endpoints/static/ohif", "monailabel-*.data", "nibabel/tests", "pydicom/data/test_files", "bin")


def pack(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder)
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--target", folder]
        install += ["--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_28"]
        install += ["-r", str(HERE / "gpu-requirements.txt"), "-c", str(HERE.parent / "requirements.lock")]
        subprocess.run(install, check=True)
        for unused in [path for pattern in UNUSED for path in site.glob(pattern)]:
            shutil.rmtree(unused)
        for name in LEFT_OUT:
            (site / name).parent.mkdir(parents=True, exist_ok=True)
            (site / f"{name}.py").write_text(IN_THEIR_PLACE)
        (site / "plotly/package_data").mkdir(parents=True)  # the server looks for the dashboard's script here
        (site / "plotly/__init__.py").touch()
        with tarfile.open(archive, "w:xz") as file:
            file.add(site, "site")
    print(f"{archive}: {archive.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("archive", type=Path)
    pack(parser.parse_args().archive)
