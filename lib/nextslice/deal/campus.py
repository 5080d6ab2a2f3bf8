"""CAMPUS: which frames get a pseudo label, and which go to the annotator.

The paper's equations were not at hand, so the four scores are reconstructed from its prose.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextslice.arrays import Array, Floats, Indices
from nextslice.deal.frames import STANDARD
from nextslice.deal.measures import Measures

MIN_FRAMES_FOR_KNEE = 5
MIN_KNEE_DEPTH = 0.01


@dataclass(frozen=True)
class Campus:
    """CAMPUS's four scores, with one row for each frame."""

    model_divergence: Floats
    """Smd: the standard decoder's entropy, times how much the three decoders disagree."""
    cam_divergence: Floats
    """Scd: how far the two decoders that are nearest to their CAMs are from them."""
    pseudo_label: Floats
    """Sp: high where the decoders agree with each other, but not with the CAM."""
    ground_truth: Floats
    """Sg: high where they agree with neither."""

    @classmethod
    def of(cls, measures: Measures, ablation: str = "none") -> Self:
        """`ablation` names the part that is left out."""
        model = measures.entropy * measures.between.sum(axis=1)
        cam = np.sort(measures.to_label, axis=1)[:, :2].sum(axis=1)
        doubt, sure = model, 1 - model / (model.max(initial=0) or 1)
        if ablation in ("discrepancy", "model-divergence"):
            doubt = sure = np.ones_like(model)
        off_cam = np.ones_like(cam) if ablation == "cam-divergence" else cam
        return cls(model, cam, sure * off_cam, doubt * off_cam)


def above_knee(scores: Floats, eligible: Array) -> Indices:
    """Return the eligible rows above the knee of their rising, convex curve. With no knee, none."""
    from kneed import KneeLocator  # it imports matplotlib, which would delay every worker by a second

    rows = np.flatnonzero(eligible)
    rising = np.sort(scores[rows])
    if len(rows) < MIN_FRAMES_FOR_KNEE or rising[0] == rising[-1]:
        return rows[:0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about finding no knee
        found = KneeLocator(np.arange(len(rows)), rising, curve="convex", direction="increasing", online=True)
    # A measured curve has many small knees, and a single outlier would make the first. Take the deepest.
    depth = np.linspace(rising[0], rising[-1], len(rising)) - rising
    knee = max(found.all_knees, key=lambda place: depth[place], default=None)
    if knee is None or depth[knee] < MIN_KNEE_DEPTH * (rising[-1] - rising[0]):
        return rows[:0]
    return rows[scores[rows] > rising[knee]]


def pseudo_labelled(measures: Measures, ablation: str) -> Indices:
    """Three empty predictions agree perfectly, but the frame is known to show the target, so they never count."""
    return above_knee(Campus.of(measures, ablation).pseudo_label, measures.area[:, STANDARD] > 0)
