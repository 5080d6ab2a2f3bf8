"""Which part of a crowded slice a page asks for."""

import math
import zlib
from itertools import islice
from statistics import median

import numpy as np
from scipy import ndimage, special

from nextslice.arrays import Array
from nextslice.dataset.settings import Settings
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.interaction.crowding import CROWDED_SECONDS, best_region, seconds_to_draw
from nextslice.labels.assignments import Purpose
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.labels import LabelView
from nextslice.labels.store import Store
from nextslice.rounds.predictor import Predictor

AT_RANDOM = (Purpose.AUDIT, Purpose.VALIDATION)
LOOKED_AT = 8
"""Labels by which a slice's work is guessed while there is no model."""


def requested_part(
    store: Store, predictor: Predictor | None, settings: Settings, ref: ImageRef, index: int
) -> Region | None:
    """Return a box in the file's axes, or None for all of the slice.

    It lies where the model is least sure. Before there is one, it lies where the image has most detail. An audit's
    must not lean to the hard places, so it is drawn at random. A slice that has only been worked on in boxes keeps its
    last one, since confirming all of it would make background of everything that nobody has looked at.
    """
    labels = store.labels.now()
    case = ref.on_disk()
    known = labels.index.of(ref.volume.key)
    purpose = ref.assignment.purpose if ref.assignment else None
    history = known.confirmed.get(index) or known.drafts.get(index)
    if history and not (ref.is_for_signing or ref.is_blind):
        regions = [event.entries[index].region for event in history]
        return regions[-1] if all(regions) else None
    if not settings.request_parts or purpose not in (Purpose.LEARNING, *AT_RANDOM):
        return None
    mask = predictor.of_slices(case, index, index + 1, labels.classes)[0] if predictor else None
    seconds = _usual_seconds(labels) if mask is None else seconds_to_draw(mask)
    if seconds <= CROWDED_SECONDS:
        return None
    worth: Array
    if purpose in AT_RANDOM:
        worth = np.random.default_rng([settings.seed, zlib.crc32(ref.volume.key.encode()), index]).random(
            ref.volume.plane_shape
        )
    elif predictor:
        worth = ref.volume.slicing.as_stored(special.entr(predictor.probabilities(case, index)).sum(axis=0))
    else:
        shades = planes(store.voxels.of(case)[0], ref.volume.axis)[index]
        worth = ndimage.gaussian_gradient_magnitude(np.nan_to_num(shades.astype(np.float32)), 1)
    return best_region(worth, seconds, mask)


def _usual_seconds(labels: LabelView) -> float:
    """What the labels so far would have taken, had each covered its whole slice."""
    found = []
    for at in islice(labels.index.confirmed(), LOOKED_AT):
        history = labels.index.of(at.key).confirmed[at.slice]
        label = labels.label(history, at.slice)
        found.append(seconds_to_draw(label) * label.size / math.prod(history[-1].region(at.slice).shape))
    return median(found) if found else 0
