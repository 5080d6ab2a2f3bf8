"""A classifier of whole frames, and its use as a gate: where it sees no finding, none is predicted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel, Field, ValidationError
from torch import Tensor, nn
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.model.inference.forward import run_network
from nextslice.model.inference.model import Extra, Model
from nextslice.model.networks import convnext, imagenet, weights
from nextslice.model.networks.base import Network, Output, channels_last, resized

GATE = "gate"
"""Its name in a checkpoint."""
JUDGED_FRAMES = 200
STOPPED = -20.0
"""The logit of a finding in a frame that is stopped."""


class ClassifierArchitecture(BaseModel, frozen=True):
    """The options of `FrameClassifier`."""

    network: str = Field(pattern=r"^(resnet18\.a1_in1k|resnet50\.a1_in1k|convnext_atto\.d2_in1k)$")
    stages: int = Field(ge=0, le=4)
    """Which of the network's feature maps the head reads, counted from 0."""
    side: int = Field(ge=1)
    """Larger frames are shrunk to this."""
    pooled_share: float = Field(gt=0, le=1)
    """A frame's score is the mean of this share of its highest positions. 1 is global average pooling."""


class FrameClassifier(Network):
    """Its head is a 1 × 1 convolution before the pooling, so the head's output is a class activation map."""

    field: Tensor
    """1 on the pixels that it sees."""

    def __init__(self, architecture: ClassifierArchitecture, *, shape: Sequence[int], classes: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.classes = classes
        self._options = {"features_only": True, "out_indices": [architecture.stages], "in_chans": shape[0]}
        is_convnext = architecture.network == convnext.ENCODER
        self.encoder: Any = (
            convnext.new_encoder(**self._options)
            if is_convnext
            else imagenet.untrained(architecture.network, **self._options)
        )
        [width] = self.encoder.feature_info.channels()
        self.norm = nn.BatchNorm2d(width) if is_convnext else nn.Identity()  # a ResNet's stages end with their own
        self.head = nn.Conv2d(width, classes, 1)
        self.register_buffer("field", torch.ones(1, 1, *shape[1:]))

    def load_imagenet(self, weights: Path | None) -> bool:
        imagenet.fill(self.encoder, self.architecture.network, weights, **self._options)
        return True

    def maps(self, images: Tensor) -> Tensor:
        """Return the class activation maps, as (B, classes, h, w) logits."""
        seen = images * self.field
        side = self.architecture.side
        if side < seen.shape[-1]:
            seen = resized(seen, side)
        return self.head(self.norm(self.encoder(channels_last(seen))[0])).float()

    def forward(self, images: Tensor) -> Tensor:
        """(B, classes) logits."""
        maps = self.maps(images)
        inside = functional.adaptive_avg_pool2d(self.field, (maps.shape[2], maps.shape[3])).flatten()
        return highest_share(maps.flatten(2)[:, :, inside >= inside.max() / 2], self.architecture.pooled_share)


def highest_share(scores: Tensor, share: float) -> Tensor:
    """Return the mean of the highest values along the last axis."""
    return scores.topk(max(1, int(share * scores.shape[-1]))).values.mean(dim=-1)


class GateCard(BaseModel, frozen=True):
    """What a checkpoint says of its gate."""

    architecture: ClassifierArchitecture
    classes: int = Field(ge=1, le=1000)
    threshold: float
    """A frame passes if its logit for the classifier's first class is above this."""


@dataclass(frozen=True)
class Gate:
    """A classifier with the threshold that frames must pass."""

    card: GateCard
    classifier: FrameClassifier

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """Return the gate in a model's checkpoint, if it has one."""
        if (extra := model.extras.get(GATE)) is None:
            return None
        try:
            card = GateCard.model_validate(extra.card)
        except ValidationError as error:
            raise UserError("its gate is damaged, or from a newer release of nextslice") from error
        plan = model.card.plan
        classifier = FrameClassifier(card.architecture, shape=(plan.channels, *plan.size), classes=card.classes)
        weights.fill(classifier, dict(extra.tensors))
        return cls(card, classifier.to(model.network.device))

    def passed_share(self, images: Sequence[Array]) -> float:
        """Return the share of these prepared frames that pass, judged on an even sample of them."""
        if not images:
            return 1.0
        sample = images[:: math.ceil(len(images) / JUDGED_FRAMES)]
        network = self.classifier.for_inference()
        batches = run_network(network, sample, sample[0].shape[1:], lambda logits, _: logits[:, 0].cpu())
        return float((torch.cat(list(batches)) > self.card.threshold).float().mean())

    def as_extras(self) -> dict[str, Extra]:
        return {GATE: Extra(self.card.model_dump(mode="json"), self.classifier.state_dict())}


class Gated(Network):
    """A segmentation network that predicts only background on the frames that its gate stops."""

    def __init__(self, network: Network, gate: Gate) -> None:
        super().__init__()
        self.network = network
        self.classes = network.classes
        self.gate = gate.classifier.for_inference()
        self.threshold = gate.card.threshold

    def forward(self, images: Tensor) -> Output:
        output = self.network(images)
        is_stopped = self.gate(images)[:, :1, None, None] <= self.threshold
        found = torch.where(is_stopped, STOPPED, output.logits[:, 1:])
        return output._replace(logits=torch.cat([output.logits[:, :1], found], dim=1))
