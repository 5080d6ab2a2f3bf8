"""The clicks that a simulated annotator needs to reach Dice 0.90 on held-out slices, with nextslice and with SAM alone.

    python benchmarks/clicks.py DATA/promise12 prostate

A real server learns from 24 slices of its own choice. The held-out cases are added only then. The same robot clicks
through the pages' route, and on SAM 2.1 tiny by itself, which gets its own last mask back as its makers do it. A slice
that has not got there after 10 clicks counts as 10. Finished slices are kept in benchmarks/results/clicks.csv.
"""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from options import parser_for

from nextslice.arrays import Array
from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import Case, lay_out, pair
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.robot import MAX_CLICKS, Robot
from nextslice.benchmark.splits import hold_out
from nextslice.images.masks import counting
from nextslice.images.slicing import Slicing, turned
from nextslice.images.summary import intensities
from nextslice.interaction.simulated import Click, next_click
from nextslice.model.networks.devices import choose_device
from nextslice.model.networks.sam import Sam

TARGET, HELD_OUT, ROUNDS = 0.9, 0.35, 3
SAMS = {"sam-512": 512, "sam-1024": 1024}
Tool = Callable[[Case, int], tuple[Array, Callable[[Sequence[Click]], Array]]]
"""Opens a slice, and gives its first mask and the function from all clicks so far to the next mask."""


def picture_of(case: Case, index: int, voxels: Array) -> Array:
    return turned(Slicing.of(case.layout.grid, case.axis).stack(voxels)[index])


def sam_alone(side: int) -> Tool:
    sam = Sam.load(None, choose_device("auto"), side)

    def opened(case: Case, index: int) -> tuple[Array, Callable[[Sequence[Click]], Array]]:
        image, last = case.image.read(), list[Array]()
        picture, grey = picture_of(case, index, image.voxels).astype(np.float32), intensities(image)[0]
        low, high = (0, 255) if len(picture) == 3 else (grey.low, grey.high)
        embedding, shape = sam.encode(((picture - low) / (high - low)).clip(0, 1)), picture.shape[1:]

        def clicked(clicks: Sequence[Click]) -> Array:
            points, kinds = (np.array([each[:2] for each in clicks]) + 0.5) / shape, [int(c.adds) for c in clicks]
            masks, trust = sam.decode(embedding, points, kinds, last[-1] if last else None)
            last.append(masks[trust.argmax()])
            logits = torch.nn.functional.interpolate(torch.from_numpy(last[-1])[None, None], shape, mode="bilinear")
            return logits[0, 0].numpy() > 0

        return np.zeros(shape, bool), clicked

    return opened


@contextmanager
def served(pool: Sequence[Case], held_out: Sequence[Case], rounds: int) -> Iterator[Tool]:
    with tempfile.TemporaryDirectory() as name:
        conf = {"labels": pool[0].classes[0], "state_dir": Path(name, "state"), "threads": torch.get_num_threads()}
        conf |= {"auto_train": False, "draw_map": False, "predict_ahead": False}
        with LocalServer(lay_out(pool, Path(name, "images")), conf, log=Path(name, "log")) as server:
            client, annotator = server.client, SimulatedAnnotator(server.client, pool)
            for number in range(1, rounds + 1):
                for _ in range(8):
                    annotator.label_next()
                client.call("POST", "/train/?run_sync=true", json={"score": number < rounds})
            lay_out(held_out, Path(name, "images"))
            while client.status().total_slices < sum(len(case.slices) for case in (*pool, *held_out)):
                time.sleep(1)

            def opened(case: Case, index: int) -> tuple[Array, Callable[[Sequence[Click]], Array]]:
                robot, query = Robot(client, case.name, index, case.classes), {"first": index, "stop": index + 1}
                robot.prepare()
                shown = client.call("GET", "/nextslice/api/mask", params={"image": case.name, **query}).content
                masks = [np.frombuffer(shown, np.uint8).reshape(Slicing.of(case.layout.grid, case.axis).shape[::-1])]

                def clicked(clicks: Sequence[Click]) -> Array:
                    masks.append(robot.clicked(masks[-1], 1, clicks))
                    return masks[-1] > 0

                return masks[0] > 0, clicked

            yield opened


def measured(tool: Tool, case: Case, index: int, seed: int) -> dict[str, object]:
    true, rng = picture_of(case, index, case.truth()) > 0, np.random.default_rng(seed)
    (mask, clicked), clicks, seconds, dice = tool(case, index), list[Click](), 0.0, list[float]()
    while True:
        dice.append(round(counting.dice(mask, true), 3))
        if dice[-1] >= TARGET or len(clicks) == MAX_CLICKS:
            each = round(1000 * seconds / len(clicks)) if clicks else None
            return {"clicks": len(clicks), "first_dice": dice[0], "last_dice": dice[-1], "ms_a_click": each}
        clicks.append(next_click(mask, true, rng))
        started = time.perf_counter()
        mask = clicked(clicks)
        seconds += time.perf_counter() - started


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--tools", nargs="*", choices=["nextslice", "no-labels", *SAMS], default=["nextslice", *SAMS])
    parser.add_argument("--slices", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "clicks.csv")
    arguments = parser.parse_args()
    data, out = arguments.data, arguments.out
    pool, held_out = hold_out(pair(data / "images", data / "labels", [arguments.classes]), HELD_OUT)
    places = [(case, index) for case in held_out for index in case.slices if case.present[index]]
    places = [places[row] for row in np.random.default_rng(0).permutation(len(places))[: arguments.slices]]

    def run(name: str, tool: Tool, numbers: Sequence[int]) -> None:
        for number in numbers:
            row = {"data": data.name, "tool": name, "slice": number} | measured(tool, *places[number], number)
            with FileLock(out.with_name(".lock")):
                pd.DataFrame([row]).to_csv(out, mode="a", header=not out.exists(), index=False)

    for name in arguments.tools:
        done = set(pd.read_csv(out).query("data == @data.name and tool == @name").slice) if out.exists() else set()
        if (numbers := [number for number in range(len(places)) if number not in done]) and name in SAMS:
            run(name, sam_alone(SAMS[name]), numbers)
        elif numbers:
            with served(pool, held_out, ROUNDS if name == "nextslice" else 0) as tool:
                run(name, tool, numbers)
    table = pd.read_csv(out).query("data == @data.name and slice < @arguments.slices")
    figures = {"slices": ("clicks", "size"), "clicks": ("clicks", "mean"), "ms_a_click": ("ms_a_click", "median")}
    print(table.groupby("tool").agg(**figures, reached=("last_dice", lambda dice: (dice >= TARGET).mean())).round(2))


if __name__ == "__main__":
    main()
