"""A simulated annotator takes a study from no label to every case signed, through the pages' own routes.

    python benchmarks/finishing.py DATA/promise12 prostate --last 15
    python benchmarks/finishing.py DATA/msd_heart atrium --no-model

It begins with the cases, and looks at every slice of each. Where a structure is poorly shown it drags a box on its
largest slice, with each side off by 5% of its size, and marks its ends. It ends structures and removes false islands,
and then goes from one doubtful slice to the next. It accepts a slice that reaches 0.95, corrects any other with
the brush, and signs once the case reaches 0.95. It knows the reference, so it never signs too early or works too
long. A round runs between two cases once 8 slices are new, and its model serves from the case after the next: the
annotator does not wait for it.

Its time comes from the cost model in docs/benchmark.md. Beside it stand drawing every slice, and interpolating
between drawn slices.
"""

import json
import tempfile
import uuid
from collections import defaultdict
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from options import parser_for
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.benchmark.annotator import AUTHOR, SimulatedAnnotator
from nextslice.benchmark.cases import Case, lay_out, pair
from nextslice.benchmark.client import Client
from nextslice.benchmark.interface import ServerError
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.robot import Robot
from nextslice.benchmark.splits import hold_out
from nextslice.images.masks import counting
from nextslice.interaction.simulated import sloppy_box
from nextslice.labels.masks.between import sections_between
from nextslice.labels.masks.neighbours import TOUCHING
from nextslice.strategies.effort import SECONDS_AN_ACTION, SECONDS_TO_LOOK, Effort, brushing

TARGETS = (0.90, 0.95)
POORLY_SHOWN = 0.8
BATCH = 8


def dice(mask: Array, truth: Array) -> float:
    by_class = [counting.dice(mask == value, truth == value) for value in np.union1d(mask, truth) if value]
    return float(np.mean(by_class or [1]))


def seconds_to_look_and_sign(truth: Mask) -> float:
    return SECONDS_TO_LOOK * len(truth) + SECONDS_AN_ACTION


def seconds_by_hand(truth: Mask) -> float:
    """Return what it takes to draw every slice."""
    drawing = [(Effort(slices=1) + brushing(0 * plane, plane)).seconds for plane in truth if plane.any()]
    return sum(drawing) + SECONDS_TO_LOOK * (len(truth) - len(drawing))


def seconds_by_interpolation(truth: Mask, steps_mm: list[float], target: float) -> float:
    """Draw each class's first and last slice, and then correct the slice that is furthest from a drawn one."""
    seconds = seconds_to_look_and_sign(truth)
    for value in np.unique(truth[truth > 0]):
        inside = truth == value
        first, last = np.flatnonzero(inside.any(axis=(1, 2)))[[0, -1]].tolist()
        shown = np.zeros_like(inside)
        drawn: dict[int, Array] = {}
        while dice(shown, inside) < target:
            index = max(range(first, last + 1), key=lambda at: min((abs(at - each) for each in drawn), default=0))
            seconds += (Effort(slices=1) + brushing(shown[index], inside[index])).seconds
            drawn[index] = inside[index]
            shown[:] = False
            for section in sections_between(drawn, steps_mm, is_one=True):
                shown[section.index][section.region.pixels] |= section.depth > 0
            shown[list(drawn)] = inside[list(drawn)]
    return seconds


class CaseWork:
    """The work on one case. Its masks are (slices, rows, columns), turned as on screen."""

    def __init__(self, client: Client, annotator: SimulatedAnnotator, case: Case, round_number: int) -> None:
        self.truth = annotator.pictures(case.name)
        self.counts: dict[str, float] = defaultdict(float, seconds=seconds_to_look_and_sign(self.truth))
        self._client = client
        self._annotator = annotator
        self._case = case
        self._query: dict[str, Any] = {"image": case.name, "round": round_number}
        self._rng = np.random.default_rng(list(case.name.encode()))
        self._look()

    def finish(self) -> None:
        self.counts["first_dice"] = dice(self._mask, self.truth)
        for value, class_id in enumerate(self._case.classes, 1):
            inside = self.truth == value
            if inside.any() and dice(self._mask == value, inside) < POORLY_SHOWN:
                self._try("hint", self._box_around(inside) | {"class_id": class_id}, actions=4)
        self.counts["boxed_dice"] = dice(self._mask, self.truth)
        tried: list[tuple[str, dict[str, Any]]] = []
        while dice(self._mask, self.truth) < TARGETS[-1]:
            if removal := next((each for each in self._removals() if each not in tried), None):
                tried.append(removal)
                self._try(*removal, actions=1)
            else:
                self._answer()
        self._sign()

    def _look(self) -> None:
        self._view = self._client.call("GET", "/nextslice/api/case", params=self._query).json()
        reply = self._client.call("GET", "/nextslice/api/case-mask", params=self._query)
        self._mask: Mask = np.frombuffer(reply.content, np.uint8).reshape(self.truth.shape)
        for target in TARGETS:
            if dice(self._mask, self.truth) >= target:
                self.counts.setdefault(f"seconds_to_{target:.2f}", self.counts["seconds"])

    def _box_around(self, inside: Array) -> dict[str, Any]:
        areas = inside.sum(axis=(1, 2))
        index = int(areas.argmax())
        box = {"kind": "box", "points": sloppy_box(inside[index], self._rng)[:, ::-1].tolist()}
        Robot(self._client, self._case.name, index, self._case.classes).prepare(rough=True)
        return {"index": index, "prompt": box, "ends": np.flatnonzero(areas)[[0, -1]].tolist()}

    def _removals(self) -> list[tuple[str, dict[str, Any]]]:
        """List the ends that a structure runs past, and its false islands."""
        found: list[tuple[str, dict[str, Any]]] = []
        for value, class_id in enumerate(self._case.classes, 1):
            true, seen = (
                np.flatnonzero((each == value).any(axis=(1, 2))).tolist() for each in (self.truth, self._mask)
            )
            if true and seen and seen[0] < true[0]:
                found.append(("end", {"index": true[0], "class_id": class_id}))
            if true and seen and seen[-1] > true[-1]:
                found.append(("end", {"index": true[-1], "class_id": class_id}))
            parts, count = ndimage.label(self._mask == value, TOUCHING)
            sizes = np.bincount(parts.ravel())
            for part in set(range(1, count + 1)) - set(np.unique(parts[self.truth == value])):
                if sizes[part] > 0.002 * sizes[1:].sum():  # a speck is not worth an action
                    index, row, column = np.argwhere(parts == part)[0].tolist()
                    found.append(("island", {"index": index, "row": row, "column": column}))
        return found

    def _try(self, route: str, fields: dict[str, Any], *, actions: int) -> None:
        """Make a change to the whole case, and undo it if it made the mask worse."""
        before = dice(self._mask, self.truth)
        self.counts["seconds"] += actions * SECONDS_AN_ACTION
        self.counts[f"{route}s"] += 1
        with suppress(ServerError):  # it would reach into a label, or SAM found nothing
            version = self._post(route, fields)["version"]
            if dice(self._mask, self.truth) < before:
                self.counts["seconds"] += SECONDS_AN_ACTION
                self._post("undo-removal", {"version": version})

    def _answer(self) -> None:
        """Accept or correct the most doubtful slice. If none is doubtful, correct the worst."""
        doubtful = self._view["doubtful"]
        index = doubtful[0] if doubtful else int((self._mask != self.truth).sum(axis=(1, 2)).argmax())
        shown = self._mask[index]
        true = self.truth[index]
        before = dice(self._mask, self.truth)
        if doubtful and dice(shown, true) >= TARGETS[-1]:
            self.counts["accepted"] += 1
            self.counts["seconds"] += Effort(slices=1).seconds
            self._annotator.send(self._case.name, {index: shown})
        else:
            self.counts["edited"] += 1
            self.counts["seconds"] += (Effort(slices=1) + brushing(shown, true)).seconds
            self._annotator.send(self._case.name, {index: true})
        self._look()
        self.counts["setbacks"] += dice(self._mask, self.truth) < before - 0.005

    def _post(self, route: str, fields: dict[str, Any]) -> Any:
        about = {"id": uuid.uuid4().hex, "author": AUTHOR, "edition": self._view["edition"], **self._query}
        reply = self._client.call("POST", f"/nextslice/api/{route}", json=about | fields).json()
        self._look()
        return reply

    def _sign(self) -> None:
        about = {"id": uuid.uuid4().hex, "author": AUTHOR, "hashes": self._view["hashes"], **self._query}
        params = json.dumps(about | {"classes": self._case.classes, "slices": []})
        self._client.call("POST", "/nextslice/api/sign", data={"params": params}, files={"pixels": ("pixels", b"")})
        self.counts["dice"] = dice(self._mask, self.truth)


def baselines(case: Case, truth: Mask) -> dict[str, float]:
    spacing = case.layout.grid.spacing_mm
    steps_mm = [spacing[case.axis], *[float(np.delete(spacing, case.axis).mean())] * 2]
    interpolating = {
        f"interpolating_to_{each:.2f}": seconds_by_interpolation(truth, steps_mm, each) for each in TARGETS
    }
    foreground = int(truth.any(axis=(1, 2)).sum())
    return {"foreground": foreground, "seconds_by_hand": seconds_by_hand(truth), **interpolating}


def finish_all(client: Client, cases: list[Case], *, trains: bool) -> pd.DataFrame:
    annotator = SimulatedAnnotator(client, cases)
    rows = {}
    new_slices = 0.0
    serving = 0
    for case in cases:
        work = CaseWork(client, annotator, case, serving)
        if trains and new_slices >= BATCH:
            client.train(score=False)
            serving = client.wait().round
            new_slices = 0
        work.finish()
        new_slices += work.counts["edited"] + work.counts["accepted"]
        rows[case.name] = work.counts | baselines(case, work.truth)
        print(case.name, {name: round(float(value), 2) for name, value in rows[case.name].items()}, flush=True)
    return pd.DataFrame.from_dict(rows, orient="index").fillna(0).sort_index(axis=1)


def main() -> None:
    parser = parser_for(__doc__, "a folder with images/ and labels/")
    parser.add_argument("--last", type=int, help="use the last N cases, rather than the benchmark's pool")
    parser.add_argument("--no-model", action="store_true", help="run no round")
    parser.add_argument("--state", type=Path, help="keep the study here, for signed.py")
    arguments = parser.parse_args()
    every = pair(arguments.data / "images", arguments.data / "labels", arguments.classes.split(","))
    cases = every[-arguments.last :] if arguments.last else hold_out(every)[0]
    with nullcontext(arguments.state) if arguments.state else tempfile.TemporaryDirectory() as name:
        conf = {
            "labels": arguments.classes,
            "state_dir": Path(name, "state"),
            "auto_train": False,
            "draw_map": False,
            "predict_ahead": False,
            "threads": torch.get_num_threads(),
        }
        with LocalServer(lay_out(cases, Path(name, "images")), conf, log=Path(name, "log")) as server:
            table = finish_all(server.client, cases, trains=not arguments.no_model)
    out = Path(__file__).parent / "results" / f"finishing-{arguments.data.name}{'-no-model' * arguments.no_model}.csv"
    table.round(3).to_csv(out, index_label="case")
    print("Simulated minutes:", (table.filter(regex="seconds_|interpolating").sum() / 60).round(1).to_dict())
    print(table[["edited", "accepted", "setbacks", "foreground"]].sum().to_dict())
    print(table[["first_dice", "boxed_dice"]].agg(["mean", "min"]).round(3).to_dict())


if __name__ == "__main__":
    main()
