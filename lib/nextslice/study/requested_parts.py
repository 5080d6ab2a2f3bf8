"""Which part of a crowded slice a page asks for."""

import math
import zlib
from itertools import islice
from statistics import median

import numpy as np
from scipy import ndimage, special

from nextslice.arrays import Array
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.interaction.part import CROWDED_SECONDS, best_part, seconds_to_draw
from nextslice.labels.image_ref import ImageRef
from nextslice.rounds.selection import AUDIT, VALIDATION
from nextslice.study.parts import Parts

LOOKED_AT = 8
"""Labels by which a slice's work is guessed while there is no model."""


def requested_part(parts: Parts, ref: ImageRef, index: int) -> Region | None:
    """Return a box in the file's axes, or None for all of the slice.

    It lies where the model is least sure. Before there is one, it lies where the image has most detail. An audit's
    must not lean to the hard places, so it is drawn at random.
    """
    settings, assignment, labels = parts.setup.settings, ref.assignment, parts.store.labels.now()
    case, known, predictor = ref.on_disk(), labels.index.of(ref.volume.key), parts.scheduler.state.predictor
    is_picked = assignment and assignment.strategy in (*settings.strategies, AUDIT, VALIDATION)
    if not (settings.request_parts and assignment and is_picked) or index in known.confirmed or index in known.drafts:
        return None
    mask = predictor.of_slices(case, index, index + 1, labels.classes)[0] if predictor else None
    seconds = _usual_seconds(parts) if mask is None else seconds_to_draw(mask)
    if seconds <= CROWDED_SECONDS:
        return None
    worth: Array
    if assignment.strategy in (AUDIT, VALIDATION):
        worth = np.random.default_rng(zlib.crc32(assignment.id.encode())).random(ref.volume.plane_shape)
    elif predictor:
        worth = ref.volume.slicing.as_stored(special.entr(predictor.probabilities(case, index)).sum(axis=0))
    else:
        shades = planes(parts.store.voxels.of(case)[0], ref.volume.axis)[index]
        worth = ndimage.gaussian_gradient_magnitude(np.nan_to_num(shades.astype(np.float32)), 1)
    return best_part(worth, seconds, mask)


def _usual_seconds(parts: Parts) -> float:
    """What the labels so far would have taken, had each covered its whole slice."""
    labels, found = parts.store.labels.now(), []
    for at in islice(labels.index.confirmed(), LOOKED_AT):
        history = labels.index.of(at.key).confirmed[at.slice]
        label = labels.label(history, at.slice)
        found.append(seconds_to_draw(label) * label.size / math.prod(history[-1].region(at.slice).shape))
    return median(found) if found else 0
