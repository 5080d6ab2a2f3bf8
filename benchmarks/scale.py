"""A real server with the default settings on a pool, on ten times that pool, and on 20 CT-sized volumes.

    python benchmarks/scale.py DATA/msd_hippocampus anterior,posterior

The larger pool is the set ten times over, each copy with noise of its own. The CTs are generated, and take 3 GB of
the temporary folder. Each study labels 16 slices for a first round, and 8 more for the second, which is timed.
"""

import contextlib
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import psutil
import torch
from options import parser_for
from timing import DEVICE, bare_pass, seconds

from nextslice.arrays import Mask
from nextslice.benchmark.client import Client
from nextslice.benchmark.local_server import LocalServer
from nextslice.images.formats.files import read_file
from nextslice.model.inference.model import Model
from nextslice.model.networks.devices import prediction_batch

CT_SHAPE = (512, 512, 300)
CTS = 20
SAMPLES = 200

Truth = Callable[[str], Mask]


def copies(data: Path, times: int, folder: Path) -> Truth:
    rng = np.random.default_rng(0)
    for path in sorted((data / "images").glob("*.nii.gz")):
        image = read_file(path)
        for copy in range(times):
            noisy = image.voxels[0] + rng.normal(0, image.voxels.std() / 10, image.voxels.shape[1:])
            nib.save(
                nib.Nifti1Image(noisy.astype(np.float32), image.layout.grid.matrix), folder / f"{copy}-{path.stem}"
            )
    return lambda name: read_file(data / "labels" / f"{name.partition('-')[2]}.nii.gz").voxels[0].astype(np.uint8)


def cts(folder: Path) -> Truth:
    def organ(name: str) -> Mask:
        x, y, z = np.ogrid[tuple(slice(-1, 1, side * 1j) for side in CT_SHAPE)]
        return ((x - int(name) / 100) ** 2 + y**2 < 0.1 - z**2 / 4).view(np.uint8)

    for number in range(CTS):
        voxels = np.random.default_rng(number).integers(-40, 40, CT_SHAPE, np.int16) + organ(str(number)) * np.int16(99)
        voxels[:40] = -1000
        nib.save(nib.Nifti1Image(voxels, np.diag([0.8, 0.8, 1.5, 1])), folder / f"{number}.nii")
    return organ


@contextlib.contextmanager
def peak_memory(server: psutil.Process) -> Iterator[list[float]]:
    """Sample the bytes that server and worker use, ten times a second. Mapped files do not count."""
    found, done = list[float](), threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            with contextlib.suppress(psutil.NoSuchProcess):
                usages = [process.memory_info() for process in (server, *server.children(recursive=True))]
                found.append(sum(usage.rss - usage.shared for usage in usages))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield found
    finally:
        done.set()
        watcher.join()


def a_round(client: Client, images: Path, truth: Truth, slices: int) -> dict[str, float]:
    """Label `slices` and time a round. `selection` is the wait for scoring, the map, choosing, and HTTP."""
    for _ in range(slices):
        sample = client.next_request()
        assert sample
        layout = read_file(images / f"{sample.volume}.nii").layout
        client.submit(sample.id, truth(sample.volume), layout, slices=list(sample.slices))
    started = time.perf_counter()
    timings = client.call("POST", "/train/?run_sync=true").json()["timings"]
    wall = time.perf_counter() - started
    client.wait()
    return dict(timings, round=wall, selection=wall - sum(timings[stage] for stage in ("prepare", "train", "review")))


@torch.inference_mode()
def bare_seconds(model: Model, slices: int) -> float:
    size = prediction_batch(model.card.plan.size, DEVICE)
    network, batch = (
        model.network.for_inference(),
        torch.randn(size, model.card.plan.channels, *model.card.plan.size).to(DEVICE),
    )
    return seconds(lambda: bare_pass(network, [batch] * (slices // size)))


def work(client: Client, images: Path, truth: Truth) -> dict[str, float]:
    slices, first = client.status().total_slices, a_round(client, images, truth, 16)
    second = a_round(client, images, truth, 8)
    model = Model.load(Path(client.call("GET", "/nextslice/rounds/2").json()["model"]), DEVICE)
    return {
        "slices": slices,
        "prepare_s": first["prepare"],
        **{f"{stage}_s": second[stage] for stage in ("round", "selection", "umap")},
        "bare_pass_s": bare_seconds(model, slices),
        "next_sample_ms": 1e3 * statistics.median(seconds(client.next_sample) for _ in range(SAMPLES)),
    }


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*")) / 1e6


def measure(fill: Callable[[Path], Truth], classes: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        (images := Path(name, "images")).mkdir()
        truth, found = fill(images), dict[str, float]()
        conf = {"labels": classes, "state_dir": Path(name, "state"), "auto_train": False}
        server = LocalServer(images, conf | {"threads": torch.get_num_threads()}, log=Path(name, "log"))
        for start in ("start", "restart"):
            started = time.perf_counter()
            with server, peak_memory(process := psutil.Process(server.process.pid)) as memory:
                found[f"{start}_s"] = time.perf_counter() - started
                found[f"{start}_read_mb"] = process.io_counters().read_chars / 1e6
                server.client.await_worker()
                if start == "start":
                    found |= work(server.client, images, truth)
            found["peak_gb"] = max([found.get("peak_gb", 0), *(size / 1e9 for size in memory)])
        return found | {"images_mb": megabytes(images), "state_mb": megabytes(Path(name, "state"))}


def main() -> None:
    parser = parser_for(__doc__, "a folder with images/ and labels/, as .nii.gz")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "scale.csv")
    arguments = parser.parse_args()
    pools = {f"{times}x": partial(copies, arguments.data, times) for times in (1, 10)} | {"CT": cts}
    rows = {}
    for name, fill in pools.items():
        rows[name] = measure(fill, arguments.classes)
        table = pd.DataFrame.from_dict(rows, orient="index").round(2)
        table.to_csv(arguments.out, index_label="pool")
    print(table.T)


if __name__ == "__main__":
    main()
