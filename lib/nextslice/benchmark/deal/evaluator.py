"""Dice on the held-out frames that show the target, and false alarms on the others."""

import io
from statistics import fmean

import numpy as np
import PIL.Image
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.benchmark.cases import Case
from nextslice.benchmark.evaluation import Row
from nextslice.benchmark.session import Session
from nextslice.images.formats import read_image

BLACK = 20
MAPS = ("cam", "coarse", "standard", "fine")
SHOWN_FRAMES = 3
SHOWN_SIDE = 128


def dice(predicted: Array, true: Array) -> float:
    total = np.count_nonzero(predicted) + np.count_nonzero(true)
    return 2 * np.count_nonzero(np.logical_and(predicted, true)) / total if total else 1.0


def whole_field(case: Case) -> Mask:
    """What a segmenter that knows nothing would mark: all but the black border."""
    lit = read_image(case.image.paths).voxels.max(axis=0)[:, :, 0] > BLACK
    return ndimage.binary_fill_holes(lit)[:, :, None].astype(np.uint8)


class FrameExaminer:
    def __init__(self, live: Session, targets: set[str]) -> None:
        self._live = live
        self.positive = [case for case in live.evaluator.cases if case.name in targets]
        self._truth = {case.name: case.truth() for case in self.positive}
        self._normal = [case for case in live.evaluator.cases if case.name not in targets]

    def dice(self, model: str = "segmentation") -> float:
        files = self._live.evaluator.files
        return fmean(dice(self._live.client.infer(files[c.name], model), self._truth[c.name]) for c in self.positive)

    def evaluate(self, *, false_alarms: bool = True) -> Row:
        normal = self._normal if false_alarms else []
        marked = [float(np.mean(self._live.evaluator.predict(case) > 0)) for case in normal] or [np.nan]
        return {
            "dice": self.dice(),
            "false_alarms": float(np.mean(np.sign(marked))),
            "false_alarm_area": float(np.mean(marked)),
        }


def side_by_side(live: Session) -> dict[str, Array]:
    """Pool frames that hold a pseudo label, and those that are next for the annotator, with all their maps."""
    scores = live.client.call("POST", "/scoring/cam-divergence?run_sync=true").json()["scores"]
    chosen = {row["volume"]: "pseudo label" for row in [row for row in scores if row["pseudo_label"]][:SHOWN_FRAMES]}
    ranked = [row["volume"] for row in sorted(scores, key=lambda row: -row["campus"]) if row["volume"] not in chosen]
    chosen |= dict.fromkeys(ranked[:SHOWN_FRAMES], "to the annotator")

    def small(picture: PIL.Image.Image) -> Array:
        return np.asarray(picture.resize((SHOWN_SIDE, SHOWN_SIDE)))

    arrays: dict[str, list[Array]] = {kind: [] for kind in ("frame", "truth", *MAPS)}
    for name in chosen:
        case = live.annotator.cases[name]
        with PIL.Image.open(case.image.paths[0]) as picture:
            arrays["frame"].append(small(picture.convert("RGB")))
        arrays["truth"].append(small(PIL.Image.fromarray(255 * case.truth()[:, :, 0].T)))
        for kind in MAPS:
            reply = live.client.call("GET", f"/nextslice/maps/{kind}", params={"image": name})
            arrays[kind].append(small(PIL.Image.open(io.BytesIO(reply.content))))
    titles = np.array([f"{name}\n{fate}" for name, fate in chosen.items()])
    return {kind: np.stack(rows) for kind, rows in arrays.items()} | {"titles": titles}
