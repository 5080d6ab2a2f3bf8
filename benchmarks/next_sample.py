"""How long Next Sample takes beside a route that does nothing: at the cold start, idle, and during a round.

    python benchmarks/next_sample.py DATA/msd_hippocampus anterior,posterior

It also tells whether a request's prediction is ready when it is opened.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from options import parser_for

from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import pair
from nextslice.benchmark.client import Client
from nextslice.benchmark.interface import Request
from nextslice.benchmark.local_server import LocalServer


def milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def measure(client: Client, phase: str, go_on: Callable[[int], bool], pause: float) -> None:
    samples: list[float] = []
    nothing = []
    while go_on(len(samples)):
        nothing.append(milliseconds(lambda: client.call("DELETE", "/scoring/")))  # there is no task to stop
        samples.append(milliseconds(client.next_sample))
        time.sleep(pause)
    median, p95, worst = np.percentile(samples, [50, 95, 100])
    print(
        f"{phase}, {len(samples)} calls: median {median:.1f} ms, 95th percentile {p95:.1f}, worst {worst:.1f}; "
        f"the empty route's median {np.median(nothing):.1f} ms, ratio {median / np.median(nothing):.1f}"
    )


def predictions(client: Client, volumes: list[str]) -> None:
    """Time a request's prediction half a second after it was handed out, and that of a volume nobody asked for."""

    def opening(image: str) -> float:
        time.sleep(0.5)
        return milliseconds(lambda: client.call("POST", "/infer/segmentation", params={"image": image}))

    samples: list[Request] = []
    ready = []
    while len(samples) < 8 and (sample := client.next_request()):
        samples.append(sample)
        ready.append(opening(sample.id))
    queued = {card["volume"] for card in client.call("GET", "/nextslice/api/overview").json()["queue"]["first"]}
    cold = list(map(opening, sorted(set(volumes) - queued - {sample.volume for sample in samples})[:8]))
    print(f"A request's prediction: median {np.median(ready):.0f} ms; another volume's: {np.median(cold):.0f} ms")


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    images = arguments.data / "images"
    with tempfile.TemporaryDirectory() as name:
        conf = {"labels": arguments.classes, "state_dir": Path(name, "state"), "auto_train": False}
        with LocalServer(images, conf, log=Path(name, "log")) as server:
            client = server.client
            print(f"{client.status().total_slices:,} slices")
            measure(client, "Cold start, a call every 0.25 s", lambda count: count < 40, 0.25)
            annotator = SimulatedAnnotator(
                client, pair(images, arguments.data / "labels", arguments.classes.split(","))
            )
            for _ in range(16):
                annotator.label_next()
            client.call("POST", "/train/?run_sync=true")
            predictions(client, list(annotator.cases))
            measure(client, "Idle, back to back", lambda count: count < 200, 0)
            client.call("POST", "/train/")
            measure(client, "Through a whole round, a call every 0.25 s", lambda count: client.status().busy, 0.25)
            client.wait()


if __name__ == "__main__":
    main()
