"""Inference in the server's own process, so that it never queues behind training."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from cachetools import LRUCache, cachedmethod
from torch import Tensor

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import Case, SliceId
from nextslice.dataset.volume_cache import volume_cache
from nextslice.images.image import Image
from nextslice.labels.classes import ClassList
from nextslice.labels.store import Store
from nextslice.model.inference.model import ModelCard, scan_for
from nextslice.model.inference.prediction import NetworkInputs, Scan, Segmenter, restored
from nextslice.model.networks.base import Network
from nextslice.model.scoring.embedding import locate
from nextslice.model.scoring.forward import measure
from nextslice.rounds.cropped_mask import CroppedMask
from nextslice.rounds.scores import Scores
from nextslice.rounds.serving import Serving

T = TypeVar("T")

VOLUME_BYTES = 2**29
CACHED_VOLUMES = 64
SLICE_BYTES = 2**26


@dataclass(frozen=True)
class Embedded:
    """Each slice's entropy, and its place on a round's map."""

    entropy: Array
    points: Array


class Predictor:
    """One round's model, with the predictions that it has made lately.

    Its masks hold the numbers of whichever classes the caller has, so it goes on serving when those change.
    """

    def __init__(self, card: ModelCard, serving: Serving, store: Store) -> None:
        """`serving` must give the model's classes the values 1, 2, ..."""
        self.card = card
        self._store = store
        self._serving = serving
        self._lock = threading.Condition()
        self._volumes: LRUCache[str, CroppedMask] = volume_cache(
            VOLUME_BYTES, CACHED_VOLUMES, lambda kept: kept.pixels.nbytes
        )
        self._slices: LRUCache[SliceId, Mask] = LRUCache(SLICE_BYTES, lambda mask: min(mask.nbytes, SLICE_BYTES))
        self._logits: LRUCache[SliceId, Tensor] = LRUCache(SLICE_BYTES, lambda each: min(each.nbytes, SLICE_BYTES))

    @property
    def network(self) -> Network:
        """The segmentation network alone, ready for inference."""
        assert isinstance(self._serving.plain.network, Network)
        return self._serving.plain.network

    def classes_with_examples(self, classes: ClassList) -> set[int]:
        return {
            number
            for each in self.card.classes
            if each.has_example and (number := classes.number_of(each.id, each.name))
        }

    def of_slices(self, case: Case, first: int, stop: int, classes: ClassList) -> list[Mask]:
        """Predict a run of slices, at the cost of those alone. They have the file's own axes."""
        volume = case.volume
        wanted = [SliceId(volume.key, index) for index in range(first, stop)]
        if self._is_empty(case):
            return [np.zeros(volume.plane_shape, np.uint8) for _ in wanted]
        with self._lock:
            whole = self._volumes.get(volume.key)
            found = {at: self._slices.get(at) if whole is None else whole.plane(volume.axis, at.slice) for at in wanted}
        masks = {at: mask for at, mask in found.items() if mask is not None}
        if missing := [at.slice for at in wanted if at not in masks]:
            predicted = self._segmenter_of(case).masks(self._scan(case), missing[0], missing[-1] + 1)
            for index, mask in enumerate(predicted, missing[0]):
                at = SliceId(volume.key, index)
                stored = volume.slicing.as_stored(mask)
                with self._lock:
                    masks[at] = self._slices.setdefault(at, stored)
        return [self._renumbered(masks[at], classes) for at in wanted]

    def of_case(self, case: Case, classes: ClassList) -> Mask:
        """Predict a whole volume, as an array that is the caller's own."""
        return self._renumbered(self.keep(case).whole(), classes)

    @cachedmethod(lambda self: self._volumes, key=lambda self, case: case.volume.key, condition=lambda self: self._lock)
    def _predicted(self, case: Case) -> CroppedMask:
        return CroppedMask.of(self._segmenter_of(case).mask(self._scan(case)))

    def keep(self, case: Case) -> CroppedMask:
        """Have a whole volume's prediction at hand. Callers at the same time share one computation."""
        if self._is_empty(case):
            return CroppedMask.of(np.zeros(case.volume.layout.grid.shape, np.uint8))
        return self._predicted(case)

    def of_image(self, image: Image, axis: int, classes: ClassList) -> Mask:
        """Predict an image that is not in the pool."""
        return self._renumbered(self._serving.for_any_image.mask(scan_for(self.card.plan, image, axis)), classes)

    def probabilities(self, case: Case, index: int) -> Floats:
        """Return (1 + K, rows, columns) for the model's own classes on one slice, turned as `Slicing` has it."""
        return restored(self.logits_of_slice(case, index)[None], case.volume.slicing)[0].softmax(dim=0).numpy()

    def logits_of_slice(self, case: Case, index: int) -> Tensor:
        """Return (1 + K, h, w) for the model's own classes, at the network's resolution. The latest are kept."""
        at = SliceId(case.volume.key, index)
        with self._lock:
            logits = self._logits.get(at)
        if logits is None:
            [found] = self._segmenter_of(case).logits(self._scan(case), index, index + 1)
            logits = found.cpu().clone()
            with self._lock:
                self._logits[at] = logits
        return logits

    def of_case_with(self, case: Case, classes: ClassList, measure: Callable[[Tensor], T]) -> tuple[Mask, list[T]]:
        """Predict a whole volume, and in the same pass measure each slice's logits."""
        scan = self._scan(case)
        found: list[T] = []
        if self._is_empty(case):
            blank = replace(self._serving.for_any_image, values=[0] * len(self.card.classes))
            return self.of_case(case, classes), list(map(measure, blank.logits(scan)))

        def measured() -> Iterator[Tensor]:
            for logits in self._segmenter_of(case).logits(scan):
                found.append(measure(logits))
                yield logits

        kept = CroppedMask.of(self._serving.plain.mask(scan, measured()))
        with self._lock:
            kept = self._volumes.setdefault(case.volume.key, kept)
        return self._renumbered(kept.whole(), classes), found

    def numbers_in(self, classes: ClassList) -> list[int]:
        """Return the class number of each of the model's outputs, background first. One that has gone gets 0."""
        return [0, *(classes.number_of(each.id, each.name) or 0 for each in self.card.classes)]

    def embed(self, image: Image, axis: int, scores: Scores) -> Embedded:
        inputs = NetworkInputs(self.card.plan, scan_for(self.card.plan, image, axis))
        images = [inputs[row : row + 1][0].half().numpy() for row in range(len(inputs))]  # as the pool's are kept
        found = measure(self.network, images, [inputs.box] * len(images), ("entropy", "sketch"))
        points = locate(found["sketch"], scores.arrays["sketch"], scores.arrays["umap"], self.network.device)
        return Embedded(found["entropy"], points)

    def _segmenter_of(self, case: Case) -> Segmenter:
        return self._serving.for_image(case.volume.key) or self._serving.for_any_image

    def _is_empty(self, case: Case) -> bool:
        return self._serving.for_image(case.volume.key) is None

    def _scan(self, case: Case) -> Scan:
        return Scan(self._store.voxels.of(case), case.volume.slicing, case.volume.intensity)

    def _renumbered(self, mask: Mask, classes: ClassList) -> Mask:
        numbers = self.numbers_in(classes)
        return mask if numbers == list(range(len(numbers))) else np.array(numbers, np.uint8)[mask]
