"""Every feature, through each interface that users call, on a small and a large generated study.

    python benchmarks/features.py                  # CTs of 512 × 512 × 60
    python benchmarks/features.py --part large     # and of × 600
    python benchmarks/features.py --part frames    # a first start on 10,000 frames
    python benchmarks/features.py --part memory    # a CT of 2,000 slices
    python benchmarks/features.py --part age       # the 100th upload to one volume

A time is the median of a few calls to a real server on one thread. The settings are the defaults, but for rounds of 20
steps: benchmarks/training.py times the training, and overhead.py a benchmark.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import PIL.Image
import psutil
import torch
from chromium import chromium, new_page
from ohif import READY
from scale import peak_memory
from timing import seconds

from nextslice.arrays import Mask
from nextslice.benchmark.client import Client
from nextslice.benchmark.interface import ServerError
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.robot import Robot
from nextslice.images.formats.files import read_file
from nextslice.interaction.simulated import Click
from nextslice.model.inference.model import Model

SIDE = 512
AFFINE = np.diag([0.8, 0.8, 1.5, 1])
CONF = {"labels": "organ", "auto_train": False, "threads": 1, "steps": 20}
AUTHOR = "simulated annotator"
REPEATS = 7
FRAMES = 10_000
UPLOADS = 100
Timings = Iterator[tuple[str, float]]


def organ(slices: int) -> Mask:
    x, y, z = np.ogrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j, -1 : 1 : slices * 1j]
    return (x**2 + y**2 < 0.1 - z**2 / 8).view(np.uint8)


def write_cts(folder: Path, slices: int, count: int) -> None:
    """Write CTs as .nii.gz, and their masks."""
    for kind in ("images", "labels"):
        (folder / kind).mkdir()
    for number in range(count):
        voxels = 99 * organ(slices).astype(np.int16, order="F")
        voxels += np.random.default_rng(number).integers(-8, 8, voxels.shape[::-1], np.int16).T
        voxels[:40] = -1000
        nib.save(nib.Nifti1Image(voxels, AFFINE), folder / "images" / f"ct{number}.nii.gz")
        nib.save(nib.Nifti1Image(organ(slices), AFFINE), folder / "labels" / f"ct{number}.nii.gz")


def median(work: Callable[[], object], repeats: int = REPEATS) -> float:
    return statistics.median(seconds(work) for _ in range(repeats))


class Page:
    """Makes the calls that the annotator and OHIF make."""

    def __init__(self, client: Client, slices: int) -> None:
        self._client, self._truth, self._ids = client, organ(slices), itertools.count()

    def get(self, route: str, **query: object) -> None:
        self._client.call("GET", f"/nextslice/api/{route}", params=query)

    def post(self, route: str, **body: object) -> None:
        self._client.call("POST", f"/nextslice/api/{route}", json=body | self._signature())

    def answer(self, index: int) -> None:
        about = {"image": "ct0", "classes": ["organ"], "slices": [{"index": index, "base": 0}]} | self._signature()
        pixels = self._truth[::-1, ::-1, index].T.tobytes()
        self._client.call("POST", "/nextslice/api/answer", data={"params": json.dumps(about)}, files={"pixels": pixels})

    def _signature(self) -> dict[str, object]:
        return {"id": str(next(self._ids)), "author": AUTHOR}


@contextmanager
def serving(folder: Path) -> Iterator[tuple[LocalServer, float]]:
    """Yield a server whose worker has started, and the seconds until its pool was read."""
    started = time.perf_counter()
    with LocalServer(folder / "images", CONF | {"state_dir": folder / "state"}, log=folder / "log") as server:
        start = time.perf_counter() - started
        server.client.await_worker()
        yield server, start


def a_round(client: Client) -> float:
    took = seconds(lambda: client.call("POST", "/train/?run_sync=true"))
    client.wait()
    return took


def in_the_pages(client: Client, folder: Path, slices: int) -> Timings:
    page, free = Page(client, slices), iter(np.random.default_rng(0).permutation(slices).tolist())
    keys = [client.call("GET", "/nextslice/api/sample", params={"image": f"ct{n}"}).json()["key"] for n in (0, 1)]

    def label_bytes() -> int:
        return sum(path.stat().st_size for path in folder.glob("state/labels/*/*"))

    yield "Page: answer a slice", median(lambda: page.answer(next(free)))
    yield "Kilobytes stored for an answer", label_bytes() / REPEATS / 1000
    yield "Page: skip a slice", median(lambda: page.post("skip", image="ct0", index=next(free)))
    yield "Page: next slice", median(lambda: page.post("next"))
    yield "Page: a slice's pixels", median(lambda: page.get("slice", key=keys[0], index=next(free)))
    turns = itertools.cycle(reversed(keys))
    yield "Page: the same, after another volume's", median(lambda: page.get("slice", key=next(turns), index=next(free)))
    yield "API: the first round", a_round(client)
    yield "API: a later round", a_round(client)
    time.sleep(5)  # for the predictions that are made ahead
    places = iter(range(1, slices, slices // REPEATS))
    yield (
        "Page: a slice's first mask",
        median(lambda: page.get("mask", image="ct1", first=(i := next(places)), stop=i + 1)),
    )
    model = Model.load(Path(client.call("GET", "/nextslice/rounds/2").json()["model"]), torch.device("cpu"))
    network, three = model.network.for_inference(), torch.randn(3, 1, *model.card.plan.size)
    for_three = median(lambda: network(three))
    yield "The network alone, on the three slices that it blends", for_three
    yield "The network alone, on every slice of both cases", 2 * slices / 3 * for_three
    robot, blank = Robot(client, "ct1", slices // 2, ["organ"]), np.zeros((SIDE, SIDE), np.uint8)
    robot.prepare()
    yield "Page: a click", median(lambda: robot.clicked(blank, 1, [Click(SIDE // 2, SIDE // 2, True)]))
    yield "Page: a case's whole mask, which fills in behind the user", seconds(lambda: page.get("case", image="ct0"))
    yield "Page: that case again", median(lambda: page.get("case", image="ct0"))
    yield "Page: a slice's history", median(lambda: page.get("history", image="ct0", index=0))
    yield "Dashboard: overview", median(lambda: page.get("overview"))
    yield "Dashboard: map", median(lambda: page.get("map"))
    yield "Dashboard: preview", median(lambda: page.get("preview", key=keys[1], index=next(free), kind="uncertainty"))


def in_a_browser(client: Client) -> Timings:
    """The case is one that nothing has predicted whole yet."""
    paths = {"annotator": "nextslice/label/", "a case": "nextslice/case/?case=ct1", "OHIF": "ohif/"}
    with chromium() as browser:
        for name, path in paths.items():
            with new_page(browser) as page:
                started = time.perf_counter()
                page.goto(f"{client.url}/{path}")
                if name == "OHIF":
                    page.get_by_role("button", name="Next Sample").click()
                page.wait_for_selector(READY if name == "OHIF" else "#placeholder[hidden]", state="attached")
                yield f"Browser: open {name} to an editable slice", time.perf_counter() - started


def as_slicer(client: Client, folder: Path) -> Timings:
    yield "Slicer: Next Sample", median(client.next_sample)
    sample = client.next_request()
    assert sample
    form = {"params": json.dumps({"result_extension": ".nrrd", "frame_requested_slices": True})}
    run = {"params": {"image": sample.id}, "data": form}
    yield (
        "Slicer: download the image",
        seconds(lambda: client.call("GET", "/datastore/image", params={"image": sample.id})),
    )
    yield "Slicer: the first mask of a volume", seconds(lambda: client.call("POST", "/infer/segmentation", **run))
    yield "Slicer: that mask again", median(lambda: client.call("POST", "/infer/segmentation", **run), 3)
    upload = {
        "params": {"image": sample.id},
        "files": {"label": ("mask.nii.gz", _as_nifti(client.infer(sample.id), folder))},
    }
    yield "Slicer: submit", median(lambda: client.call("PUT", "/datastore/label", **upload), 3)
    yield "API: download a label", median(lambda: client.call("GET", "/datastore/label", params={"label": "ct0"}), 3)
    yield "API: status", median(client.status)


def on_the_command_line(folder: Path) -> Timings:
    def run(*words: object) -> float:
        return seconds(
            lambda: subprocess.run(
                [sys.executable, "-m", "nextslice", *map(str, words)], check=True, capture_output=True
            )
        )

    study = (folder / "images", "--state-dir", folder / "state")
    for command in ("export", "predict", "backup"):
        choice = ["--masks", "confirmed"] if command == "export" else []
        yield f"nextslice {command}", run(command, *study, *choice, "--out", folder / command)
    yield "nextslice check", run("check", *study)
    yield "nextslice classes list", run("classes", "list", *study)


def every_feature(folder: Path, slices: int) -> Timings:
    write_cts(folder, slices, 2)
    with serving(folder) as (server, start):
        yield "First start", start
        yield from in_the_pages(server.client, folder, slices)
        yield from in_a_browser(server.client)
        yield from as_slicer(server.client, folder)
    with serving(folder) as (_, start):
        yield "Restart", start
    yield from on_the_command_line(folder)


def many_frames(folder: Path) -> Timings:
    (folder / "images").mkdir()
    rng = np.random.default_rng(0)
    for number in range(FRAMES):
        frame = PIL.Image.fromarray(rng.integers(0, 255, (28, 28, 3), np.uint8)).resize((224, 224))
        frame.save(folder / "images" / f"{number}.jpg")
    found, started = dict[str, float](), time.perf_counter()

    def on_launch(server: LocalServer) -> None:
        while not found:
            with suppress(ServerError):
                server.client.call("GET", "/nextslice/")
                found["The dashboard opens"] = time.perf_counter() - started
            time.sleep(0.1)
        assert server.client.next_sample()
        found["The first frame is handed out"] = time.perf_counter() - started

    with LocalServer(folder / "images", CONF, log=folder / "log", on_launch=on_launch):
        yield from found.items()
        yield "Every frame is read", time.perf_counter() - started
    (folder / "none").mkdir()
    started = time.perf_counter()
    with LocalServer(folder / "none", CONF, log=folder / "log"):
        yield "A start on an empty folder", time.perf_counter() - started


def memory(folder: Path, slices: int = 2000) -> Timings:
    write_cts(folder, slices, 1)
    with serving(folder) as (server, _), peak_memory(process := psutil.Process(server.process.pid)) as used:
        page = Page(server.client, slices)
        page.get("sample", image="ct0")
        for index in range(100, slices, 200):
            page.answer(index)
        a_round(server.client)
        page.get("mask", image="ct0", first=1000, stop=1001)
        yield "Peak GB of server and worker together, labelling in a page through a round", max(used) / 1e9
        for name, each in zip(("server", "worker"), (process, *process.children()), strict=True):
            status = Path(f"/proc/{each.pid}/status").read_text()
            yield (
                f"Peak GB of the {name}, with mapped files and its start",
                int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9,
            )
        server.client.submit(
            "ct0", server.client.infer("ct0"), read_file(folder / "labels/ct0.nii.gz").layout, slices=[5]
        )
        yield "Peak GB together, once a viewer has fetched and submitted the whole mask", max(used) / 1e9


def age(folder: Path, slices: int = 120) -> Timings:
    write_cts(folder, slices, 1)
    truth, times = organ(slices), []
    with serving(folder) as (server, _):
        Page(server.client, slices).answer(slices // 2)
        # An upload's cost follows how much its mask shows, so the model must find the organ from the first one on.
        server.client.call("POST", "/train/?run_sync=true", json={"steps": 150})
        for index in range(UPLOADS):
            mask = server.client.infer("ct0")
            mask[:, :, index] = truth[:, :, index]
            upload = {
                "data": {"params": json.dumps({"slices": [index]})},
                "files": {"label": ("mask.nii.gz", _as_nifti(mask, folder))},
            }
            times.append(seconds(partial(server.client.call, "PUT", "/datastore/label?image=ct0", **upload)))
    yield "The first 10 uploads", statistics.median(times[:10])
    yield f"The last 10 of {UPLOADS}", statistics.median(times[-10:])


def _as_nifti(mask: Mask, folder: Path) -> bytes:
    nib.save(nib.Nifti1Image(mask, AFFINE), folder / "upload.nii.gz")
    return (folder / "upload.nii.gz").read_bytes()


def main() -> None:
    parts: dict[str, dict[str, Callable[[Path], Timings]]] = {
        "small": {"60 slices": partial(every_feature, slices=60)},
        "large": {"600 slices": partial(every_feature, slices=600)},
        "frames": {"seconds": many_frames},
        "memory": {"GB": memory},
        "age": {"seconds": age},
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", choices=parts, default="small")
    torch.set_num_threads(1)
    table: dict[str, dict[str, float]] = {}
    for column, timings in parts[parser.parse_args().part].items():
        with tempfile.TemporaryDirectory() as folder:
            for name, value in timings(Path(folder)):
                table.setdefault(name, {})[column] = value
                print(f"{column}: {name}: {value:.3f}", file=sys.stderr, flush=True)
    print(pd.DataFrame.from_dict(table, orient="index").round(3).to_csv(index_label="what"))


if __name__ == "__main__":
    main()
