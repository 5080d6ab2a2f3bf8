"""Inference in the server's own process, so that it never queues behind training."""

import contextlib
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass

import torch
from cachetools import LRUCache
from torch.nn import functional

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import Case, Dataset, Volume
from nextslice.dataset.volume_cache import volume_cache
from nextslice.errors import UserError
from nextslice.images.image import Image
from nextslice.images.slicing import Slicing
from nextslice.inference.model import Model
from nextslice.inference.prediction import network_inputs, predict
from nextslice.rounds.scores import Scores
from nextslice.scoring.embedding import locate
from nextslice.scoring.forward import measure

CACHE_BYTES = 2**29
CACHED_VOLUMES = 64


@dataclass(frozen=True)
class Embedded:
    entropy: Array
    points: Array


class Predictor:
    """One round's model, with the predictions that it has made lately."""

    def __init__(self, model: Model, number: int) -> None:
        self.model = model.for_inference()
        self.number = number
        self._lock = threading.Lock()
        self._masks: LRUCache[str, Mask] = volume_cache(CACHE_BYTES, CACHED_VOLUMES, lambda mask: mask.nbytes)
        self._under_way: dict[str, Future[Mask]] = {}

    def of_case(self, case: Case) -> Mask:
        """Callers that want the same volume at the same time share one computation, and must not change it."""
        key = case.volume.key
        with self._lock:
            if key in self._masks:
                return self._masks[key]
            mine = Future[Mask]()
            future = self._under_way.setdefault(key, mine)
        if future is mine:
            try:
                mask = self.of_image(case.read(), case.volume.axis)
                with self._lock:
                    self._masks[key] = mask
                future.set_result(mask)
            except Exception as error:
                future.set_exception(error)
            finally:
                with self._lock:
                    del self._under_way[key]
        return future.result()

    def ahead(self, dataset: Dataset, keys: Iterable[str]) -> None:
        """Have these volumes' predictions ready."""
        for case in filter(None, map(dataset.by_key.get, keys)):
            with contextlib.suppress(UserError):  # whoever opens the request is told
                self.of_case(case)

    def of_image(self, image: Image, axis: int) -> Mask:
        return predict(self.model, image, axis)

    @torch.inference_mode()
    def probabilities(self, volume: Volume, voxels: Array, index: int) -> Floats:
        """(1 + K, rows, columns) for one slice alone, turned as `Slicing` has it."""
        plan, slicing, network = self.model.card.plan, volume.slicing, self.model.network
        image = plan.prepare(slicing.stack(voxels)[index : index + 1], volume.intensity, plan.box(slicing))
        logits = plan.box(slicing).crop(network(image.to(network.device)).logits)
        return functional.interpolate(logits, slicing.shape, mode="bilinear")[0].softmax(dim=0).cpu().numpy()

    def embed(self, image: Image, axis: int, scores: Scores) -> Embedded:
        """Each slice's entropy, and its place on the round's UMAP."""
        plan, slicing = self.model.card.plan, Slicing.of(image.layout.grid, axis)
        images = list(torch.cat([part.half() for part in network_inputs(plan, image, slicing, 16)]).numpy())
        boxes = [plan.box(slicing)] * len(images)
        found = measure(self.model.network, images, boxes, ("entropy", "sketch"), lambda done, total: None)
        points = locate(found["sketch"], scores.arrays["sketch"], scores.arrays["umap"], self.model.network.device)
        return Embedded(found["entropy"], points)
