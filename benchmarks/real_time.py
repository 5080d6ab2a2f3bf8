"""Whether a real server keeps up with a simulated annotator who takes the cost model's seconds for real.

    python benchmarks/real_time.py DATA/kvasir_seg polyp --minutes 4

The settings are the defaults. The annotator holds the next two requests ahead, as the page does. It counts the requests
whose suggestion comes from a model that knows all but the last two answers, and times each box.
"""

import tempfile
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from options import parser_for, pool_cases

from nextslice.arrays import Array, Mask
from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import lay_out
from nextslice.benchmark.client import Client
from nextslice.benchmark.interface import Request
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.robot import Robot
from nextslice.benchmark.rough_robot import answer_roughly
from nextslice.server.routes.clicks import Prepare
from nextslice.strategies.effort import SECONDS_TO_LOOK, Effort, brushing

AHEAD = 2


class TimedRobot(Robot):
    """Takes its time over each box, and notes how long the answer took."""

    box_seconds: list[float]

    def boxed(self, mask: Mask, value: int, boxes: Sequence[Array]) -> Mask:
        time.sleep(Effort(boxes=1).seconds)
        started = time.perf_counter()
        after = super().boxed(mask, value, boxes)
        self.box_seconds.append(time.perf_counter() - started)
        return after


def work(client: Client, annotator: SimulatedAnnotator, seconds: float) -> tuple[list[int], list[float]]:
    """Return how many answers each request's suggestion did not know of, and each box's seconds."""
    rng = np.random.default_rng(0)
    classes = client.status().classes
    held = deque[Request]()
    lags: list[int] = []
    box_seconds: list[float] = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        while len(held) <= AHEAD and (new := client.next_request()):
            held.append(new)
        request = held.popleft()
        [index] = request.slices
        status = client.status()
        lags.append(status.confirmed_slices - status.learnt_slices)
        true = annotator.pictures(request.volume)[index]
        shown = np.frombuffer(client.shown(request.id, index), np.uint8).reshape(true.shape)
        boxed = client.boxed_classes(request.id)
        for each in (request, *held):
            client.prepare_clicks(Prepare(image=each.id, index=each.slices[0], rough=bool(boxed), later=each in held))
        time.sleep(SECONDS_TO_LOOK)
        mask, effort = true, Effort(slices=1) + brushing(shown, true)
        if boxed:
            robot = TimedRobot(client, request.id, index, classes)
            robot.box_seconds = box_seconds
            mask, effort = answer_roughly(robot, shown, true, boxed, rng)
        time.sleep(effort.seconds - SECONDS_TO_LOOK - Effort(boxes=effort.boxes).seconds)
        annotator.send(request.id, {index: mask}, rough=bool(boxed))
    return lags, box_seconds


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--minutes", type=float, default=4)
    arguments = parser.parse_args()
    cases = pool_cases(arguments.data, arguments.classes)
    with tempfile.TemporaryDirectory() as name:
        conf = {"labels": arguments.classes, "state_dir": Path(name, "state")}
        with LocalServer(lay_out(cases, Path(name, "pool")), conf, log=Path(name, "log")) as server:
            lags, boxes = work(server.client, SimulatedAnnotator(server.client, cases), 60 * arguments.minutes)
            rounds = server.client.status().round
    print(f"{len(lags)} requests and {rounds} rounds. Answers that each suggestion did not know of: {lags}")
    print(f"{np.mean(np.less_equal(lags, 2)):.0%} of the requests knew all but the last two.")
    print(f"{np.mean(np.less(boxes, 0.2)):.0%} of {len(boxes)} boxes took under 200 ms.")
    print("Median, 90th percentile and worst, in ms:", np.quantile(boxes, [0.5, 0.9, 1]).round(3) * 1000)


if __name__ == "__main__":
    main()
