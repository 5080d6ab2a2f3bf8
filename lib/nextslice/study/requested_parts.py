"""Which part of a crowded slice a page asks for."""

import math
import threading
import zlib
from collections.abc import Mapping
from itertools import islice
from statistics import median

import numpy as np
from cachetools import LRUCache, cached
from scipy import ndimage, special

from nextslice.arrays import Array
from nextslice.dataset.cases import SliceId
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
"""Labels by which a slice's work is guessed while no model can tell."""
FOUND_SHARE = 0.5
"""Of a crowded label's work. A model that predicts less on that slice misses the crowd."""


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
    work = {at: _seconds_if_whole(labels, at) for at in islice(labels.index.confirmed(), LOOKED_AT)}
    mask = None
    seconds = median(work.values()) if work else 0
    if predictor and (seconds <= CROWDED_SECONDS or _sees_crowds(store, predictor, labels, work)):
        [mask] = predictor.of_slices(case, index, index + 1, labels.classes)
        seconds = seconds_to_draw(mask)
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


def _sees_crowds(store: Store, predictor: Predictor, labels: LabelView, work: Mapping[SliceId, float]) -> bool:
    """Return whether a model can tell a slice's work. A first one may find little even on slices that it has learnt."""
    crowded = [at for at, seconds in work.items() if seconds > CROWDED_SECONDS and at.key in store.dataset.by_key]
    if not crowded:
        return True
    at = crowded[0]
    [mask] = predictor.of_slices(store.case(at.key), at.slice, at.slice + 1, labels.classes)
    return seconds_to_draw(mask) > FOUND_SHARE * work[at]


def _label_key(labels: LabelView, at: SliceId) -> object:
    newest = labels.index.of(at.key).confirmed[at.slice][-1]
    return at, newest.id, newest.time, labels.classes.revision


@cached(LRUCache(8 * LOOKED_AT), key=_label_key, lock=threading.Lock())
def _seconds_if_whole(labels: LabelView, at: SliceId) -> float:
    """What a label would have taken, had it covered its whole slice."""
    history = labels.index.of(at.key).confirmed[at.slice]
    label = labels.label(history, at.slice)
    return seconds_to_draw(label) * label.size / math.prod(history[-1].region(at.slice).shape)
