"""What DEAL sees in one frame: its CAM and its three predictions. The server computes them when asked."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from nextslice.annotations.store import Store
from nextslice.arrays import Floats, Mask
from nextslice.dataset.cases import SliceId
from nextslice.errors import ConflictError, UserError
from nextslice.images.image import Image
from nextslice.images.slicing import Slicing
from nextslice.inference.plan import Plan
from nextslice.inference.prediction import network_inputs
from nextslice.methods.deal.cams import cams
from nextslice.methods.deal.classifier import Classifier
from nextslice.methods.deal.discrepancy import Decoders
from nextslice.methods.deal.frames import STANDARD
from nextslice.methods.deal.measures import predictions
from nextslice.methods.deal.recipe import DealRecipe
from nextslice.methods.deal.stages import Stages
from nextslice.networks.resunet import ResUNet
from nextslice.rounds.predictor import Predictor

DECODERS = ("coarse", "standard", "fine")


class DealMaps:
    def __init__(self, store: Store, device: str) -> None:
        self._store, self._device = store, torch.device(device)
        self._load = lru_cache(1)(self._load_classifier)
        self._decoders = lru_cache(1)(Decoders.load)

    def cam(self, image: Image) -> Floats:
        """From 0 to 1, on the frame's own grid."""
        classifier = self._classifier()
        return _restored(cams(classifier, self._input(classifier.card.plan, image)), image)

    def cam_mask(self, image: Image) -> Mask:
        return (self.cam(image) > self._classifier().card.recipe.thresholds[STANDARD]).astype(np.uint8)

    def kinds(self, predictor: Predictor | None) -> list[str]:
        """The maps that there are now."""
        if not (self._store.frame_classes and predictor):
            return []
        record, has_decoders = self._store.rounds.latest, self._store.rounds.decoders_path(predictor.number).exists()
        return ["cam"] * bool(record and record.weak_labels) + list(DECODERS if has_decoders else ["standard"])

    def of_kind(self, kind: str, predictor: Predictor | None, image: Image) -> Floats:
        """The CAM, or one decoder's probabilities."""
        if not (self._store.frame_classes and predictor):
            raise ConflictError("There are no maps before a round of the deal recipe has finished.")
        return self.cam(image) if kind == "cam" else self._probability(predictor, image, kind)

    def _probability(self, predictor: Predictor, image: Image, decoder: str) -> Floats:
        segmenter, path = predictor.model.network, self._store.rounds.decoders_path(predictor.number)
        assert isinstance(segmenter, ResUNet)
        if decoder != "standard" and not path.exists():
            raise ConflictError("This round has no coarse and fine decoder yet. POST /scoring/model-divergence first.")
        decoders = None if decoder == "standard" else self._decoders(path, segmenter)
        found, _ = predictions(segmenter, decoders, self._input(predictor.model.card.plan, image))
        return _restored(found[:, DECODERS.index(decoder)], image)

    def pseudo_labelled(self, recipe: DealRecipe) -> list[str]:
        """The frames that train on a pseudo label, as no person's mask has replaced it."""
        record, label_index = self._store.rounds.latest, self._store.labels.label_index
        if not (record and record.weak_labels and recipe.pseudo_labels):
            return []
        keys = Stages(self._store.folder, record.weak_labels.stages).keys(recipe.pseudo_stage) or []
        return [key for key in keys if key in self._store.dataset.by_key and not label_index.is_closed(SliceId(key, 0))]

    def _classifier(self) -> Classifier:
        record = self._store.rounds.latest
        if not (record and record.weak_labels):
            raise ConflictError("there is no CAM yet; the first round makes them")
        return self._load(Stages(self._store.folder, record.weak_labels.stages).classifier)

    def _load_classifier(self, path: Path) -> Classifier:
        return Classifier.load(path, self._device)

    def _input(self, plan: Plan, image: Image) -> torch.Tensor:
        if image.layout.grid.shape[2] > 1:
            raise UserError("it is a volume, and DEAL works on frames")
        return next(network_inputs(plan, image, Slicing.of(image.layout.grid, 2), 1)).to(self._device)


def _restored(maps: torch.Tensor, image: Image) -> Floats:
    slicing, restored = Slicing.of(image.layout.grid, 2), np.zeros(image.layout.grid.shape, np.float32)
    slicing.stack(restored)[:] = functional.interpolate(maps[None], slicing.shape, mode="bilinear")[0].cpu().numpy()
    return restored
