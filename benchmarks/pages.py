"""How quick the annotator and the dashboard's map are, in Chromium.

    python benchmarks/pages.py DATA/msd_heart atrium

The annotator is timed from the key's event until a frame with the next slice and its prediction is shown, with the
worker idle and training. The map is the study's own, then the same with its points multiplied and scattered.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from chromium import FRAME_SHOWN, chromium, new_page
from options import parser_for, pool_cases
from playwright.sync_api import Page

from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import lay_out
from nextslice.benchmark.local_server import LocalServer

FIRST_LABELS = 16
SAMPLES = 20
SECONDS_TO_LOOK = 1
POINTS = 100_000
ACCEPT = f"""async () => {{
    const title = () => document.querySelector("#placeholder").hidden && document.querySelector("#title").textContent;
    const [before, started] = [title(), performance.now()];
    document.body.dispatchEvent(new KeyboardEvent("keydown", {{ key: "Enter", bubbles: true }}));
    while (!title() || title() === before) await new Promise(requestAnimationFrame);
    await {FRAME_SHOWN};
    return performance.now() - started;
}}"""
MAP_DRAWN = "document.querySelector('#map').data && !document.querySelector('#entropy-key').hidden"


def tell(what: str, milliseconds: list[float]) -> None:
    print(f"{what}: median {np.median(milliseconds):.0f} ms of {len(milliseconds)}, worst {max(milliseconds):.0f}")


def annotate(page: Page, url: str, state: str) -> None:
    page.goto(f"{url}/nextslice/label/")
    page.locator("#placeholder").wait_for(state="hidden")
    waits = []
    for _ in range(SAMPLES):
        page.wait_for_timeout(1000 * SECONDS_TO_LOOK)
        waits.append(page.evaluate(ACCEPT))
    page.get_by_text("All answers saved").wait_for()
    tell(f"Key to editable slice, worker {state}", waits)


def multiplied(points: dict[str, Any], count: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    rows = rng.integers(len(points["cluster"]), size=count)
    more = {name: np.take(points[name], rows) for name in ("volume", "slice", "entropy", "cluster")}
    more |= {name: (np.take(points[name], rows) + rng.normal(0, 0.4, count)).round(3) for name in "xy"}
    return points | {name: column.tolist() for name, column in more.items()}


def explore(page: Page, url: str, points: dict[str, Any]) -> None:
    def timed(act: Callable[..., object], *arguments: object) -> float:
        started = time.perf_counter()
        act(*arguments)
        page.evaluate(FRAME_SHOWN)
        return 1000 * (time.perf_counter() - started)

    def zoom(share: float) -> None:
        ranges = {f"{name}axis.range": np.quantile(points[name], [share, 1 - share]).tolist() for name in "xy"}
        page.evaluate("ranges => Plotly.relayout('map', ranges).then(() => {})", ranges)

    page.route("**/api/map", lambda route: route.fulfill(json=points))
    page.goto(f"{url}/nextslice/")
    size = f"{len(points['x']):,} points"
    tell(f"{size}, first drawing", [timed(page.wait_for_function, MAP_DRAWN)])
    page.locator("#map").scroll_into_view_if_needed()
    box = page.locator("#map").bounding_box()
    assert box
    places = np.random.default_rng(0).random((3 * SAMPLES, 2)) * [box["width"], box["height"]] + [box["x"], box["y"]]
    tell(f"{size}, hovering", [timed(page.mouse.move, x, y) for x, y in places.tolist()])
    tell(f"{size}, zooming", [timed(zoom, share) for share in (0.1, 0.2, 0.3, 0.4, 0)])


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    cases = pool_cases(arguments.data, arguments.classes)
    with tempfile.TemporaryDirectory() as name:
        conf = {"labels": arguments.classes, "state_dir": Path(name, "state"), "auto_train": False, "threads": 1}
        with (
            LocalServer(lay_out(cases, Path(name, "pool")), conf, log=Path(name, "log")) as server,
            chromium() as browser,
        ):
            client, annotator = server.client, SimulatedAnnotator(server.client, cases)
            for _ in range(FIRST_LABELS):
                annotator.label_next()
            client.call("POST", "/train/?run_sync=true")
            points = client.call("GET", "/nextslice/api/map").json()
            for shown in (points, multiplied(points, POINTS)):
                with new_page(browser) as page:
                    explore(page, client.url, shown)
            for state in ("idle", "training"):
                if state == "training":
                    client.call("POST", "/train/", json={"steps": 10**6})
                with new_page(browser) as page:
                    annotate(page, client.url, state)


if __name__ == "__main__":
    main()
