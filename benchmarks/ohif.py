"""The wait from Submit to the next editable slice in OHIF, beside the stock viewer's Next Sample.

    python benchmarks/ohif.py DATA/msd_heart atrium

Both viewers run in one Chromium with software WebGL, on one server's volumes and default recipe, with the strategy
`random`, the only one that the stock viewer can ask for. Each is timed with the worker idle, and while it trains.

- `add-on`: from Submit Label until the next slice is drawn with its prediction, and takes the brush.
- `stock image`: from Next Sample, through its dialogs, until it has loaded and drawn the next volume.
- `stock prediction`: the same, then reconnecting and running the model. It still cannot be edited.

Clicks are dispatched as events, so neither viewer is charged for a person's reactions or for closing notices.
"""

import argparse
import csv
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from chromium import FRAME_SHOWN, chromium, new_page
from ohif_stock import serving
from options import parser_for
from playwright.sync_api import Page

from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import lay_out, pair
from nextslice.benchmark.client import Client
from nextslice.benchmark.local_server import LocalServer

SECONDS_TO_LABEL = 4
"""Between samples, untimed. A person takes longer, which would give the server more time to predict ahead."""
FIRST_LABELS = 8
READY = "[data-action=accept]:enabled"
STOCK_VOLUME_DRAWN = """() => {
    const [volume] = window.cornerstone?.cache.getVolumes() ?? [];
    const viewport = window.services?.cornerstoneViewportService.getCornerstoneViewport("mpr-axial");
    return volume?.loadStatus?.loaded && viewport?.viewportStatus === "rendered";
}"""
STOCK_MASK_MADE = """() => {
    const id = services.segmentationService.getSegmentation("1")?.representationData.Labelmap.volumeId;
    return !!(id && cornerstone.cache.getVolume(id));
}"""

Timing = tuple[str, float]


class Row(NamedTuple):
    worker: str
    wait: str
    seconds: float
    load: float
    """The machine's, over the last minute."""


def since(started: float, page: Page) -> float:
    page.evaluate(FRAME_SHOWN)
    return time.perf_counter() - started


def add_on(page: Page, url: str, samples: int) -> Iterator[Timing]:
    page.goto(f"{url}/ohif/")
    page.get_by_label("Strategy").select_option("random")
    page.get_by_role("button", name="Next Sample").click()
    for _ in range(samples):
        page.wait_for_selector(f"html:not([data-settling]) {READY}")
        page.mouse.click(500, 380)
        page.wait_for_timeout(1000 * SECONDS_TO_LABEL)
        before, started = page.url, time.perf_counter()
        page.locator(READY).dispatch_event("click")
        page.wait_for_function(
            "([before, ready]) => location.href !== before && !!document.querySelector(ready)", arg=[before, READY]
        )
        yield "add-on", since(started, page)
        assert "requested" in page.locator("#badge").inner_text()


def stock(page: Page, url: str, samples: int) -> Iterator[Timing]:
    def connect() -> None:
        page.locator(".settingsTable button").dispatch_event("click")
        page.wait_for_function(STOCK_MASK_MADE)

    page.context.add_cookies([{"name": "MONAILABEL_SERVER_URL", "value": f"{url}/", "url": url}])
    page.goto(f"{url}/ohif/monai-label?StudyInstanceUIDs=2.25.1")
    page.wait_for_function(STOCK_VOLUME_DRAWN)
    connect()
    for _ in range(samples):
        page.wait_for_timeout(1000 * SECONDS_TO_LABEL)
        started = time.perf_counter()
        page.locator("button", has_text="Next Sample").dispatch_event("click")
        with page.expect_navigation():
            page.locator(".nextSampleForm button[type=submit]").dispatch_event("click")
        page.wait_for_function(STOCK_VOLUME_DRAWN)
        yield "stock image", since(started, page)
        connect()
        with page.expect_console_message(lambda line: "updated the segmentation" in line.text):
            page.get_by_title("Run Segmentation", exact=True).dispatch_event("click")
        yield "stock prediction", since(started, page)


@contextmanager
def worker(client: Client, state: str) -> Iterator[None]:
    """Keep the worker idle or training, with a new model, so that no viewer gains from another's cached predictions."""
    client.call("POST", "/train/segmentation?run_sync=true", json={"steps": 1, "score": False})
    client.wait()
    if state == "training":
        client.call("POST", "/train/segmentation", json={"steps": 10**6, "score": False})
    yield
    if state == "training":
        assert client.status().busy, "the round ended too soon"
        client.call("DELETE", "/train/")
        client.wait()


def measure(arguments: argparse.Namespace, folder: Path) -> Iterator[Row]:
    cases = pair(arguments.data / "images", arguments.data / "labels", arguments.classes.split(","))
    images = lay_out(cases, folder / "pool")
    conf = {"labels": arguments.classes, "state_dir": folder / "state", "strategy": "random", "auto_train": False}
    with (
        LocalServer(images, conf | {"threads": arguments.threads}, log=folder / "log") as server,
        serving(images, server.client) as stock_url,
        chromium() as browser,
    ):
        annotator = SimulatedAnnotator(server.client, cases)
        for _ in range(FIRST_LABELS):
            annotator.label_next()
        server.client.call("POST", "/train/segmentation?run_sync=true", json={"steps": 40, "score": False})
        viewers = ((add_on, server.client.url, arguments.samples), (stock, stock_url, arguments.stock_samples))
        for state in ("idle", "training"):
            for viewer, url, samples in viewers:
                with worker(server.client, state), new_page(browser) as page:
                    for wait, seconds in viewer(page, url, samples):
                        yield Row(state, wait, round(seconds, 3), round(psutil.getloadavg()[0], 1))


def main() -> None:
    parser = parser_for(__doc__, "a folder with images/ and labels/, sliced along their last axis")
    parser.add_argument("--samples", type=int, default=7)
    parser.add_argument("--stock-samples", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "ohif.csv")
    arguments = parser.parse_args()

    rows, times = [], dict[tuple[str, str], list[float]]()
    with tempfile.TemporaryDirectory() as folder:
        for row in measure(arguments, Path(folder)):
            print(row, flush=True)
            rows.append(row)
            times.setdefault((row.worker, row.wait), []).append(row.seconds)
    with arguments.out.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([Row._fields, *rows])
    for (state, wait), seconds in times.items():
        median = statistics.median(seconds)
        line = f"{state}, {wait}: median {median:.2f} s of {len(seconds)}, {min(seconds):.2f} to {max(seconds):.2f}"
        ratio = statistics.median(times[state, "add-on"]) / median
        print(line if wait == "add-on" else f"{line}; the add-on takes {ratio:.2f} of that")


if __name__ == "__main__":
    main()
