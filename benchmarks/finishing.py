"""A simulated annotator takes a study from no label to every case signed, over HTTP, in the product's own order.

    python benchmarks/finishing.py DATA/promise12 prostate --last 15
    python benchmarks/finishing.py DATA/msd_heart atrium --rounds 2 --train-every 99

It answers the first requests, and then takes the most doubtful case. There it ends the structure and removes false
islands, and goes from one doubtful slice to the next. It accepts a slice that reaches the target, redraws any other,
and signs once the case does. It knows the reference, so it never signs too early or works too long.

It corrects with clicks and the brush. Its time comes from the cost model in docs/benchmark.md. Beside it stand drawing
every slice by hand, and clicking on every slice with SAM 2.1 tiny alone.
"""

import itertools
import tempfile
import time
from collections import defaultdict
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from clicks import Tool, picture_of, sam_alone
from options import parser_for
from scipy import ndimage, stats

from nextslice.arrays import Array, Mask
from nextslice.benchmark.cases import Case, lay_out, pair
from nextslice.benchmark.client import Client
from nextslice.benchmark.interface import ServerError
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.robot import Robot, corrected
from nextslice.benchmark.splits import hold_out
from nextslice.images.slicing import Slicing, planes, turned
from nextslice.labels.masks.neighbours import TOUCHING
from nextslice.model.networks.sam import SIDE
from nextslice.strategies.effort import SECONDS_AN_ACTION, SECONDS_TO_LOOK, Effort, brushing

TARGET = 0.95
AUTHOR = "simulated annotator"
SAM_SLICES = 3
"""Of each case, evenly spread, on which SAM alone is timed. They stand for all of its slices with foreground."""


def dice(mask: Array, truth: Array) -> float:
    pairs = [(mask == value, truth == value) for value in np.union1d(mask, truth) if value]
    return float(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])) if pairs else 1.0


def seconds_with_sam(sam: Tool, case: Case, index: int) -> float:
    """Return what one slice of one class takes from nothing, with SAM's clicks and the brush."""
    blank, clicked = sam(case, index)
    true, rng = picture_of(case, index, case.truth()), np.random.default_rng(index)
    return corrected(
        lambda mask, value, clicks: clicked(clicks).view(np.uint8), blank.view(np.uint8), true, rng
    ).seconds


class Finisher:
    """Works on a server's cases, and counts what it does to each."""

    def __init__(self, client: Client, cases: list[Case]) -> None:
        self.client, self.cases = client, {case.name: case for case in cases}
        self.truths = {case.name: case.truth() for case in cases}
        self.counts: dict[str, dict[str, float]] = {name: defaultdict(float) for name in self.cases}
        self._ids, self._rng = itertools.count(), np.random.default_rng(0)
        self._sam = sam_alone(SIDE)

    def train(self) -> int:
        self.client.call("POST", "/train/?run_sync=true")
        return self.client.wait().round

    def answer_a_request(self) -> None:
        sample = self.client.next_request()
        assert sample
        self._answer(sample.volume, self.client.infer(sample.id), sample.slices[0], always_redraws=True)

    def listed(self) -> Any:
        """Return the list of cases, once all of its figures are from the newest model."""
        while (reply := self.client.call("GET", "/nextslice/case-list?limit=1000").json())["pending"]:
            time.sleep(0.5)
        return reply["cases"]

    def ranking(self) -> float:
        """Return the Spearman correlation of the list's doubt with what each case's mask truly lacks."""
        for row in self.listed():
            reply = self.client.call("GET", "/nextslice/api/case-mask", params={"image": row["name"]})
            truth = turned(self._slicing(row["name"]).stack(self.truths[row["name"]]))
            found = dice(np.frombuffer(reply.content, np.uint8).reshape(truth.shape), truth)
            self.counts[row["name"]] |= {"doubt": row["doubt"], "first_dice": found}
        return -stats.spearmanr([(each["doubt"], each["first_dice"]) for each in self.counts.values()])[0]

    def finish_a_case(self) -> bool:
        if not (sample := self.client.next_request("sign-off")):
            return False
        name, axis = sample.volume, sample.axis
        truth, counts = self.truths[name], self.counts[name]
        counts["seconds"] += SECONDS_TO_LOOK * truth.shape[axis] + SECONDS_AN_ACTION
        while dice(mask := self._trimmed(name, sample.id), truth) < TARGET:
            errors = planes(mask != truth, axis).sum(axis=(1, 2))
            order = self._view(name)["doubtful"]
            counts["out_of_order"] += not order
            self._answer(name, mask, order[0] if order else int(errors.argmax()), always_redraws=not order)
        self.client.submit(sample.id, mask, self.cases[name].served_layout)
        assert self._view(name)["signed"]
        drawn = [index for index, plane in enumerate(planes(truth, axis)) if plane.any()]
        by_hand = [(Effort(slices=1) + brushing(0 * plane, plane)).seconds for plane in planes(truth, axis)[drawn]]
        with_sam = [seconds_with_sam(self._sam, self.cases[name], index) for index in evenly(drawn, SAM_SLICES)]
        looking = SECONDS_TO_LOOK * (truth.shape[axis] - len(drawn))
        counts |= {"dice": dice(mask, truth), "foreground": len(drawn), "seconds_by_hand": looking + sum(by_hand)}
        counts["seconds_with_sam"] = looking + len(drawn) * float(np.mean(with_sam))
        print(name, dict(counts), flush=True)
        return True

    def _answer(self, name: str, mask: Mask, index: int, *, always_redraws: bool) -> None:
        case, counts = self.cases[name], self.counts[name]
        shown, truth = planes(mask, case.axis)[index], planes(self.truths[name], case.axis)[index]
        is_edited = not np.array_equal(shown, truth) and (always_redraws or dice(shown, truth) < TARGET)
        counts["edited" if is_edited else "accepted"] += 1
        effort = Effort(slices=1)
        if is_edited:
            ours, true = (turned(self._slicing(name).upright(plane)) for plane in (shown, truth))
            effort = Robot(self.client, name, index, case.classes).correct(ours, true, self._rng)
            shown[:] = truth
        counts["seconds"] += effort.seconds
        self.client.submit(name, mask, case.served_layout, slices=[index])

    def _trimmed(self, name: str, request: str) -> Mask:
        """Return the case's mask, once nothing is left that one action would remove."""
        slicing, tried = self._slicing(name), list[tuple[str, dict[str, Any]]]()
        truth, classes = turned(slicing.stack(self.truths[name])), self.cases[name].classes
        while True:
            mask = self.client.infer(request)
            shown, actions = turned(slicing.stack(mask)), list[tuple[str, dict[str, Any]]]()
            for value, key in enumerate(classes, 1):
                true, seen = (np.flatnonzero((each == value).any(axis=(1, 2))).tolist() for each in (truth, shown))
                ends = [true[0]] * (seen[0] < true[0]) + [true[-1]] * (seen[-1] > true[-1]) if true and seen else []
                actions += [("end", {"index": index, "class_id": key}) for index in ends]
                parts, count = ndimage.label(shown == value, TOUCHING)
                for part in set(range(1, count + 1)) - set(np.unique(parts[truth == value])):
                    index, row, column = np.argwhere(parts == part)[0].tolist()
                    actions.append(("island", {"index": index, "row": row, "column": column}))
            if dice(shown, truth) >= TARGET or not (action := next((a for a in actions if a not in tried), None)):
                return mask
            tried.append(action)
            with suppress(ServerError):  # it would reach into a label
                version = self._post(name, *action)["version"]
                self.counts[name]["removals"] += 1
                self.counts[name]["seconds"] += SECONDS_AN_ACTION
                if dice(self.client.infer(request), self.truths[name]) < dice(shown, truth):
                    self._post(name, "undo-removal", {"version": version})

    def _slicing(self, name: str) -> Slicing:
        return Slicing.of(self.cases[name].layout.grid, self.cases[name].axis)

    def _view(self, name: str) -> Any:
        return self.client.call("GET", "/nextslice/api/case", params={"image": name}).json()

    def _post(self, name: str, route: str, fields: dict[str, Any]) -> Any:
        about = {"id": f"{next(self._ids)}", "author": AUTHOR, "image": name, "edition": self._view(name)["edition"]}
        return self.client.call("POST", f"/nextslice/api/{route}", json=about | fields).json()


def evenly(items: list[int], count: int) -> set[int]:
    count = min(count, len(items))
    return {items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)}


def main() -> None:
    parser = parser_for(__doc__, "a folder with images/ and labels/")
    parser.add_argument("--last", type=int, help="use the last N cases, rather than the benchmark's pool")
    parser.add_argument("--rounds", type=int, default=4, help="of 8 requested slices, before the first case")
    parser.add_argument("--train-every", type=int, default=3, help="cases between later rounds")
    parser.add_argument("--keep", type=Path, help="a new folder in which the study stays")
    arguments = parser.parse_args()
    every = pair(arguments.data / "images", arguments.data / "labels", arguments.classes.split(","))
    cases = every[-arguments.last :] if arguments.last else hold_out(every)[0]
    with nullcontext(arguments.keep) if arguments.keep else tempfile.TemporaryDirectory() as name:
        images, state = lay_out(cases, Path(name, "images")), Path(name, "state")
        conf = {
            "labels": arguments.classes,
            "state_dir": state,
            "auto_train": False,
            "draw_map": False,
            "threads": torch.get_num_threads(),
        }
        with LocalServer(images, conf, log=Path(name, "log")) as server:
            finisher = Finisher(server.client, cases)
            for _ in range(arguments.rounds):
                for _ in range(8):
                    finisher.answer_a_request()
                finisher.train()
            print(f"Spearman of the list's order with true Dice: {finisher.ranking():.2f}", flush=True)
            for done in itertools.count(1):
                if not finisher.finish_a_case():
                    break
                if done % arguments.train_every == 0 and done < len(cases):
                    finisher.train()
                    finisher.listed()
        table = pd.DataFrame.from_dict(finisher.counts, orient="index").fillna(0).sort_index(axis=1)
        out = Path(__file__).parent / "results" / f"finishing-{arguments.data.name}.csv"
        table.round(3).to_csv(out, index_label="case")
        shares, total = table.edited / table.foreground, table.sum()
        print(
            f"Edited {total.edited:.0f} of {total.foreground:.0f} foreground slices. Least Dice: {table.dice.min():.3f}"
        )
        print(
            f"At most a third in {(shares <= 1 / 3).sum()} of {len(table)} cases, and {shares.max():.0%} in the worst."
        )
        ours, by_hand, with_sam = total[["seconds", "seconds_by_hand", "seconds_with_sam"]] / 60
        print(f"Simulated minutes: {ours:.0f}, against {by_hand:.0f} by hand and {with_sam:.0f} with SAM.", flush=True)


if __name__ == "__main__":
    main()
