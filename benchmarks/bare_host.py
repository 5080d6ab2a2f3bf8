"""Pack what a GPU host with no network needs to run `gpu_list.py`, the GPU tests and `nextslice benchmark`.

    python benchmarks/bare_host.py site.tar.xz

The host has Python 3.12 on x86-64 Linux, with PyTorch and the usual scientific packages; docs/gpu.md lists them.
The archive is small, as it leaves out OHIF, the charts, and the libraries for other files than NIfTI, PNG and JPEG.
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
UNUSED = (
    *("monailabel/endpoints/static/ohif", "monailabel-*.data", "nibabel/tests", "pydicom/data/test_files", "bin"),
    "blosc2/lib/*.a",
)


def pack(archive: Path, python: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder)
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--target", folder]
        install += ["--python-version", python, "--python-platform", "x86_64-manylinux_2_28"]
        install += ["-r", str(HERE / "gpu-requirements.txt"), "-c", str(HERE.parent / "requirements.lock")]
        subprocess.run(install, check=True)
        for unused in [path for pattern in UNUSED for path in site.glob(pattern)]:
            if unused.is_dir():
                shutil.rmtree(unused)
            else:
                unused.unlink()
        for name in LEFT_OUT:
            (site / name).parent.mkdir(parents=True, exist_ok=True)
            (site / f"{name}.py").write_text(IN_THEIR_PLACE)
        (site / "plotly/package_data").mkdir(parents=True)  # the server looks for the dashboard's script here
        (site / "plotly/__init__.py").touch()
        with tarfile.open(archive, "w:xz", preset=2) as file:
            file.add(site, "site")
    print(f"{archive}: {archive.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--python", default="3.12", metavar="VERSION", help="the host's (default: 3.12)")
    arguments = parser.parse_args()
    pack(arguments.archive, arguments.python)
