"""Dice on the held-out frames that show the target, and false alarms on the others."""

from statistics import fmean

import numpy as np
import PIL.Image
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.benchmark.cases import Case
from nextslice.benchmark.outcome import Row
from nextslice.benchmark.session import Session
from nextslice.images.masks.counting import dice

BLACK = 20
MAPS = ("cam", "coarse", "standard", "fine")
SHOWN_FRAMES = 3
SHOWN_SIDE = 128


def whole_field(case: Case) -> Mask:
    """Return a mask of all but the frame's black border, as the trivial prediction to compare with."""
    lit = case.image.read().voxels.max(axis=0)[:, :, 0] > BLACK
    return ndimage.binary_fill_holes(lit)[:, :, None].astype(np.uint8)


class FrameEvaluator:
    """Evaluates a session's model on held-out frames. `targets` names the frames that show the target."""

    def __init__(self, session: Session, targets: set[str]) -> None:
        self._session = session
        self.positive = [case for case in session.evaluator.cases if case.name in targets]
        self._truth = {case.name: case.truth() for case in self.positive}
        self._normal = [case for case in session.evaluator.cases if case.name not in targets]

    def dice(self, model: str = "segmentation") -> float:
        files = self._session.evaluator.files
        return fmean(dice(self._session.client.infer(files[c.name], model), self._truth[c.name]) for c in self.positive)

    def evaluate(self, *, false_alarms: bool = True) -> Row:
        normal = self._normal if false_alarms else []
        marked = [float(np.mean(self._session.evaluator.predict(case) > 0)) for case in normal] or [np.nan]
        on_targets = self.dice()
        return {
            "dice": on_targets,
            # As the standard benchmark scores frames: a false alarm counts, with a Dice of 0.
            "dice_with_false_alarms": on_targets / (1 + float(np.sign(marked).sum()) / len(self.positive)),
            "false_alarms": float(np.mean(np.sign(marked))),
            "false_alarm_area": float(np.mean(marked)),
        }


def side_by_side(session: Session) -> dict[str, Array]:
    """Fetch the maps of a few frames that have a pseudo label, and of those that are next for the annotator."""
    session.client.score("cam-divergence")
    scores = session.client.scores("cam-divergence").model_dump()["scores"]
    chosen = {row["volume"]: "pseudo label" for row in [row for row in scores if row["pseudo_label"]][:SHOWN_FRAMES]}
    ranked = [row["volume"] for row in sorted(scores, key=lambda row: -row["campus"]) if row["volume"] not in chosen]
    chosen |= dict.fromkeys(ranked[:SHOWN_FRAMES], "to the annotator")

    def small(picture: PIL.Image.Image) -> Array:
        return np.asarray(picture.resize((SHOWN_SIDE, SHOWN_SIDE)))

    arrays: dict[str, list[Array]] = {kind: [] for kind in ("frame", "truth", *MAPS)}
    for name in chosen:
        case = session.annotator.cases[name]
        with PIL.Image.open(case.image.paths[0]) as picture:
            arrays["frame"].append(small(picture.convert("RGB")))
        arrays["truth"].append(small(PIL.Image.fromarray(255 * case.truth()[:, :, 0].T)))
        for kind in MAPS:
            arrays[kind].append(small(PIL.Image.fromarray(session.client.overlay(kind, name))))
    titles = np.array([f"{name}\n{use}" for name, use in chosen.items()])
    return {kind: np.stack(rows) for kind, rows in arrays.items()} | {"titles": titles}
