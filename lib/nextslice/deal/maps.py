"""What DEAL sees in one frame: its CAM and its three predictions. The server computes them when asked."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch

from nextslice.arrays import Array, Floats, Mask
from nextslice.deal.cams import CamMaker
from nextslice.deal.discrepancy import Decoders, separable
from nextslice.deal.frames import STANDARD
from nextslice.deal.measures import ThreeDecoders
from nextslice.deal.stages import Stages, decoders_path
from nextslice.deal.weak_labels import WeakLabels
from nextslice.errors import ConflictError, UserError
from nextslice.images.image import Image
from nextslice.images.slicing import Slicing
from nextslice.images.summary import intensities
from nextslice.model.inference.model import scan_for
from nextslice.model.inference.plan import Plan
from nextslice.model.inference.prediction import NetworkInputs, restored
from nextslice.model.quick.encoder import Encoder
from nextslice.rounds.state import RoundState

DECODERS = ("coarse", "standard", "fine")


class DealMaps:
    """Keeps the newest classifier and decoders loaded."""

    def __init__(self, imagenet_weights: Path | None) -> None:
        self._load_cams = lru_cache(1)(lambda folder, name, device: CamMaker.load(Stages(folder, name), device))
        self._load_encoder = lru_cache(1)(partial(Encoder, imagenet_weights))
        self._load_decoders = lru_cache(1)(Decoders.load)

    def cam(self, folder: Path, state: RoundState, image: Image) -> Floats:
        """Return the class activation map, from 0 to 1 on the frame's own grid."""
        cams = self._cams(folder, state)
        device = cams.classifier.device
        return _on_grid(cams(_input(cams.classifier.card.plan, image).to(device), self._patches(image, device)), image)

    def cam_mask(self, folder: Path, state: RoundState, image: Image) -> Mask:
        threshold = self._cams(folder, state).classifier.card.recipe.thresholds[STANDARD]
        return (self.cam(folder, state, image) > threshold).astype(np.uint8)

    def probability(self, state: RoundState, image: Image, decoder: str) -> Floats:
        """Return one decoder's probability of the target."""
        if not (state.predictor and state.model_path):
            raise ConflictError("There are no maps before a round of the deal recipe has finished.")
        segmenter = separable(state.predictor.network)
        path = decoders_path(state.model_path)
        if decoder != "standard" and not path.exists():
            raise ConflictError("This round has no coarse and fine decoder yet. POST /scoring/model-divergence first.")
        decoders = None if decoder == "standard" else self._load_decoders(path, segmenter)
        found, _ = ThreeDecoders(segmenter, decoders)(_input(state.predictor.card.plan, image).to(segmenter.device))
        return _on_grid(found[:, DECODERS.index(decoder)], image)

    def _patches(self, image: Image, device: torch.device) -> Iterator[Array]:
        """The image may be an upload, which the study's store does not have."""
        slicing = Slicing.of(image.layout.grid, 2)
        features = self._load_encoder(device).encode(slicing.stack(image.voxels)[0], intensities(image))
        yield features.over_whole(slicing.shape)

    def _cams(self, folder: Path, state: RoundState) -> CamMaker:
        weak = WeakLabels.of(state.record)
        if not (state.predictor and weak):
            raise ConflictError("there is no CAM yet; the first round makes them")
        return self._load_cams(folder, weak.stages, state.predictor.network.device)


def _input(plan: Plan, image: Image) -> torch.Tensor:
    if image.layout.grid.shape[2] > 1:
        raise UserError("it is a volume, and DEAL works on frames")
    return NetworkInputs(plan, scan_for(plan, image, 2))[:1]


def _on_grid(maps: torch.Tensor, image: Image) -> Floats:
    slicing = Slicing.of(image.layout.grid, 2)
    values = np.zeros(image.layout.grid.shape, np.float32)
    slicing.stack(values)[:] = restored(maps[None], slicing)[0].cpu().numpy()
    return values
