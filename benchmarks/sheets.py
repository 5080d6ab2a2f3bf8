"""A simulated annotator takes a study of frames from no label to every frame signed, on sheets.

    python benchmarks/sheets.py DATA/kvasir_seg polyp --frames 200
    python benchmarks/sheets.py DATA/kvasir_seg polyp --frames 200 --rounds 0   # SAM alone: a box on every frame

It judges each mask by its Dice, and misjudges that by 0.05. Where it takes a mask for worse than 0.8, it drags one box
around each structure, with every side off by 5% of the box's size, and signs whatever comes of that.

Its time comes from the cost model in docs/benchmark.md. Rounds start when the study starts them, and the annotator
goes on meanwhile: a round's model comes after as many simulated seconds as it took of one core.
"""

import itertools
import json
import tempfile
import threading
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from options import parser_for, pool_cases
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.benchmark.annotator import AUTHOR
from nextslice.benchmark.cases import Case, lay_out
from nextslice.benchmark.replay import ReplayClient
from nextslice.images.masks.counting import dice
from nextslice.images.masks.runs import from_runs, to_runs
from nextslice.images.slicing import Slicing, turned
from nextslice.labels.assignments import Holder
from nextslice.labels.service import Sender
from nextslice.rounds.executors import InlineExecutor
from nextslice.rounds.messages import Job, Report
from nextslice.server.routes.clicks import Click, Drawn
from nextslice.strategies.effort import SECONDS_AN_ACTION, SECONDS_TO_LOOK, TOUCHING, Effort
from nextslice.study.case_list import CaseQuery
from nextslice.study.sheets import SeenFrame

SHEET = 8
"""What a small laptop shows."""
GOOD_ENOUGH = 0.8
MISJUDGED_BY = 0.05
BOX_OFF_BY = 0.05
SPECK = 0.01
"""A part with less than this share of its mask gets no box."""


class Clock:
    """Simulated time. It holds each finished round back until its seconds have passed, and all after the `last`."""

    def __init__(self, last: int) -> None:
        self.seconds = 0.0
        self.rounds: list[float] = []
        self._last = last
        self._due: float | None = None
        self._changed = threading.Condition()
        self._is_over = False

    def timed(self, run: Callable[..., Report]) -> Callable[..., Report]:
        def held_back(executor: InlineExecutor, job: Job, on_report: object, stop: threading.Event) -> Report:
            report = Report(job=job.id, status="STOPPED")
            due = np.inf
            if len(self.rounds) < self._last and not self._is_over:
                started = time.thread_time()
                report = run(executor, job, lambda report: None, stop)
                self.rounds.append(time.thread_time() - started)
                due = self.seconds + self.rounds[-1]
            with self._changed:
                self._due = due
                self._changed.wait_for(lambda: self._is_over or self.seconds >= due)
                self._due = None
            return report

        return held_back

    def advance(self, seconds: float, client: ReplayClient) -> None:
        """Let time pass, once the study has done all that it would have done by now."""
        self._settle(client)
        with self._changed:
            self.seconds += seconds
            self._changed.notify_all()
        self._settle(client)

    def stop(self) -> None:
        with self._changed:
            self._is_over = True
            self._changed.notify_all()

    def _settle(self, client: ReplayClient) -> None:
        while client.status().busy and not ((due := self._due) and due > self.seconds):
            time.sleep(0.5)


def boxes_around(truth: Array, rng: np.random.Generator) -> list[Array]:
    """Return each structure's box, as two corners' columns and rows."""
    parts, _ = ndimage.label(truth, TOUCHING)
    boxes = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(parts), 1):
        if (parts[rows, columns] == number).sum() >= SPECK * truth.sum():
            corners = np.array([[columns.start, rows.start], [columns.stop - 1, rows.stop - 1]])
            off = BOX_OFF_BY * (corners[1] - corners[0]) * rng.standard_normal((2, 2))
            boxes.append(np.rint(corners + off).clip(0, np.array(truth.shape[::-1]) - 1).astype(int))
    return boxes


def judged(client: ReplayClient, case: Case, seed: int) -> tuple[SeenFrame, dict[str, Any]]:
    """Look at a frame, and mend it if need be. Returns what is signed, and a row of results."""
    rng = np.random.default_rng([seed, zlib.crc32(case.name.encode())])
    frame = client.study.sheets.frame(client.study.images.find(case.name))
    ids = [each.id for each in frame.classes]
    truth = turned(Slicing.of(case.layout.grid, case.axis).stack(case.truth()))[0] > 0
    mask: Mask = from_runs(frame.runs, truth.shape)
    shown_dice = dice(mask > 0, truth)
    boxes = boxes_around(truth, rng)
    is_wrong = bool(frame.gap) or shown_dice + MISJUDGED_BY * rng.standard_normal() < GOOD_ENOUGH
    seconds = SECONDS_TO_LOOK
    if is_wrong:
        mask = np.zeros_like(mask)
        for box in boxes:
            prompts = [Drawn(kind="box", points=box.tolist())]
            reply = client.click(
                Click(image=case.name, index=0, classes=ids, value=1, mask=to_runs(mask), fixed=None, prompts=prompts)
            )
            assert reply.note is None, reply.note
            mask = from_runs(reply.mask, truth.shape)
        seconds += 2 * SECONDS_AN_ACTION * len(boxes) + SECONDS_TO_LOOK
    runs = to_runs(mask) if is_wrong else None
    seen = SeenFrame(
        image=case.name,
        round=frame.round,
        version=frame.version,
        hash=zlib.crc32(mask.tobytes()),
        classes=ids,
        runs=runs,
    )
    row = {"frame": case.name, "round": frame.round, "shown_dice": shown_dice, "is_boxed": is_wrong}
    return seen, row | {"structures": len(boxes), "dice": dice(mask > 0, truth), "seconds": seconds}


def finish(client: ReplayClient, cases: dict[str, Case], clock: Clock, seed: int) -> pd.DataFrame:
    study = client.study
    rows = []
    for number in itertools.count():
        while study.cases.list(CaseQuery(limit=1)).pending:  # on a server, this is done while a sheet is looked at
            time.sleep(0.5)
        if not (names := study.sheets.next(Holder(AUTHOR), SHEET).frames):
            break
        frames, found = zip(*(judged(client, cases[name], seed) for name in names), strict=True)
        rows += [row | {"sheet": number} for row in found]
        clock.advance(sum(row["seconds"] for row in found) + SECONDS_AN_ACTION, client)
        if len(rows) == len(cases):
            clock.stop()
        assert not study.sheets.sign(frames, Sender(AUTHOR)).refused
        clock.advance(0, client)
        boxed = sum(row["is_boxed"] for row in found)
        print(f"{len(rows)} signed after {clock.seconds:.0f} s: round {frames[0].round}, {boxed} boxed", flush=True)
    return pd.DataFrame(rows)


def main() -> None:
    parser = parser_for(__doc__, "a folder with images/ and labels/, of frames with one class")
    parser.add_argument("--frames", type=int, default=200, help="the first so many of the benchmark's pool")
    parser.add_argument("--rounds", type=int, default=99, help="the most rounds to train")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    arguments = parser.parse_args()
    cases = {case.name: case for case in pool_cases(arguments.data, arguments.classes)[: arguments.frames]}
    clock = Clock(arguments.rounds)
    with tempfile.TemporaryDirectory() as folder, patch.object(InlineExecutor, "run", clock.timed(InlineExecutor.run)):
        conf = {"labels": arguments.classes, "state_dir": Path(folder, "state"), "seed": arguments.seed}
        conf |= {"threads": 1, "draw_map": False}
        with ReplayClient(lay_out(list(cases.values()), Path(folder, "images")), conf) as client:
            try:
                table = finish(client, cases, clock, arguments.seed)
            finally:
                clock.stop()
    name = f"sheets-{arguments.data.name}-{'with-a-model' if arguments.rounds else 'sam-alone'}.csv"
    table.round(3).to_csv(arguments.out / name, index=False)
    summary = {
        "minutes": clock.seconds / 60,
        "minutes_for_a_box_on_each": Effort(slices=len(table), clicks=2 * int(table.structures.sum())).seconds / 60,
        "mean_dice": table.dice.mean(),
        "frames_below_0.7": int((table.dice < 0.7).sum()),
        "boxed_frames": int(table.is_boxed.sum()),
        "seconds_of_each_round": np.round(clock.rounds).tolist(),
    }
    print(json.dumps(summary, indent=1))


if __name__ == "__main__":
    main()
