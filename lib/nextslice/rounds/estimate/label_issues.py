"""Finding labels that are probably mistakes.

A low Dice alone says little: slices are picked for being hard, and a model soon learns a wrong label by heart. So a
label is listed if one slip would explain the disagreement, and is best judged before the model has trained on it.
"""

import base64
import math
import zlib
from collections.abc import Collection
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
import scipy
from pydantic import BaseModel

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import SliceId, Volume
from nextslice.images.masks.counting import dice

if TYPE_CHECKING:  # it brings torch, which reading a round's record does not need
    from nextslice.model.training.counts import SegmentationCounts

Kind = Literal["swapped", "missing", "shifted", "differs"]

SURE = 0.9
"""The probability from which a model counts as sure of a pixel."""
SLIVER = 0.1
"""Of a class's usual area. People and models differ on anything smaller, as at an organ's end."""
AGREES = 0.5
"""The Dice from which two outlines count as the same structure."""
LEARNT = 0.7
"""The Dice that a model reaches on the labels of a class that it has learnt."""
EXPLAINS = 0.2
"""The Dice that undoing a slip must gain."""


class PackedFlags(BaseModel, frozen=True):
    """A picture of flags, small enough for a round's record."""

    shape: tuple[int, int]
    bits: str

    @classmethod
    def of(cls, flags: Array) -> Self:
        height, width = flags.shape
        return cls(shape=(height, width), bits=base64.b64encode(zlib.compress(np.packbits(flags).tobytes())).decode())

    def resized(self, shape: tuple[int, int]) -> Array:
        packed = np.frombuffer(zlib.decompress(base64.b64decode(self.bits)), np.uint8)
        flags = np.unpackbits(packed, count=math.prod(self.shape)).reshape(self.shape)
        rows, columns = (
            (2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip(shape, self.shape, strict=True)
        )
        return flags[np.ix_(rows, columns)].astype(bool)


class LabelIssue(BaseModel, frozen=True):
    """A confirmed slice whose label is probably wrong."""

    key: str
    slice: int
    version: int
    dice: float
    kind: Kind = "differs"
    classes: tuple[int, ...] = ()
    """The number of the class in question. For a swap, that of the label and then that of the model."""
    seen: PackedFlags | None = None
    """Where the model that disagreed found the last of those classes. A later one has learnt the label by heart,
    and so shows nothing to compare it with. Issues of earlier releases have none."""

    def model_mask(self, volume: Volume) -> Mask | None:
        """Return what the model saw, as class numbers with the file's own axes."""
        if self.seen is None:
            return None
        return volume.slicing.as_stored(self.seen.resized(volume.slicing.shape) * np.uint8(self.classes[-1]))

    @property
    def slice_id(self) -> SliceId:
        return SliceId(self.key, self.slice)


class Finding(NamedTuple):
    """What seems to be wrong with a label, and the Dice of the class in question."""

    kind: Kind
    classes: tuple[int, ...]
    dice: float


def find_mistake(
    label: Mask, probabilities: Floats, classes: Collection[int], usual_areas: Floats, *, has_trained: bool
) -> Finding | None:
    """Return the slip that would explain why a model disagrees with a label, if there is one.

    Args:
        label: Class numbers, on the grid of the (1 + K, H, W) `probabilities`.
        classes: Those that the label answers for, and that the model has learnt.
        usual_areas: For each class from 1 on, its median area on the labels that show it.
        has_trained: Whether the model has trained on this label. Failing to fit it is then suspect in itself.
    """
    prediction = probabilities.argmax(axis=0)
    findings = []
    for number in classes:
        drawn = label == number
        predicted = prediction == number
        least = SLIVER * usual_areas[number - 1]
        own = dice(drawn, predicted)
        if not drawn.any():
            if np.count_nonzero((probabilities[number] > SURE) & (label == 0)) > least:
                findings.append(Finding("missing", (number,), own))
        elif drawn.sum() > least and own < 1 - EXPLAINS:
            enough = max(AGREES, own + EXPLAINS)
            other = int(np.bincount(prediction[drawn]).argmax())
            as_other = dice(drawn, prediction == other)
            as_labelled = dice(label == other, prediction == other)
            # A model that merely misses a lesion also calls it organ, but then agrees with the organ's label.
            if other in classes and as_other >= max(enough, as_labelled):
                findings.append(Finding("swapped", (number, other), own))
            elif _dice_if_moved(drawn, predicted) >= enough:
                findings.append(Finding("shifted", (number,), own))
            elif has_trained and own < AGREES - EXPLAINS:
                findings.append(Finding("differs", (number,), own))
    return min(findings, key=lambda finding: (finding.kind == "differs", finding.dice), default=None)


def learnt_classes(counts: "SegmentationCounts") -> set[int]:
    """Return the classes on which a model agrees with most of its training labels. On others the fault is its own."""
    agrees = counts.wrong < (1 - LEARNT) * (counts.predicted + counts.true)
    shown = counts.true > 0
    return {int(k) + 1 for k in np.flatnonzero(2 * (agrees & shown).sum(axis=0) > shown.sum(axis=0))}


def in_words(issue: LabelIssue, names: tuple[str, ...]) -> str:
    """Say what seems to be wrong, given the names of the classes."""
    if not issue.classes:
        return "The model disagrees with this label."
    first = names[issue.classes[0] - 1]
    last = names[issue.classes[-1] - 1]
    return {
        "swapped": f"What is labelled {first} looked like {last} to the model.",
        "missing": f"The label has no {first}, where the model was sure of some.",
        "shifted": f"The model found {first} of this shape in another place.",
        "differs": f"The model cannot fit this {first}, even after training on it.",
    }[issue.kind]


def _dice_if_moved(first: Array, second: Array) -> float:
    """The highest Dice over all shifts of one mask, which may wrap round the edges."""
    spectra = scipy.fft.rfft2(np.stack([first, second]).astype(np.float32))
    return float(2 * scipy.fft.irfft2(spectra[0] * spectra[1].conj(), first.shape).max() / (first.sum() + second.sum()))
