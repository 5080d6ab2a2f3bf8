"""A classifier that learns from image-level labels, and sees only the field of view that all frames share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.inference.forward import stacked
from nextslice.inference.plan import Plan
from nextslice.methods.deal.field_of_view import common_field_of_view
from nextslice.methods.deal.recipe import CamRecipe
from nextslice.networks import imagenet, weights
from nextslice.networks.base import Network, channels_last
from nextslice.networks.devices import Progress, fitting_memory, seeded
from nextslice.training.trainer import one_cycle

FRAMES_PER_STEP = 16
LOG_GAIN = 0.3
LOG_TINT = 0.075


class ClassifierCard(BaseModel, frozen=True):
    """What a classifier's weights are: its recipe, its input, and its classes."""

    recipe: CamRecipe
    plan: Plan
    classes: tuple[str, ...]
    """The target comes first."""


class Classifier(Network):
    """Its head is a 1 × 1 convolution before the pooling, so the head's output is the class activation map."""

    field: Tensor

    def __init__(self, card: ClassifierCard, *, imagenet_weights: Path | None = None, pretrained: bool = False) -> None:
        super().__init__()
        self.card, recipe = card, card.recipe
        options = {"features_only": True, "out_indices": [recipe.stages], "in_chans": card.plan.channels}
        self.encoder: Any = (
            imagenet.pretrained(recipe.network, imagenet_weights, **options)
            if pretrained
            else imagenet.untrained(recipe.network, **options)
        )
        # Each class is told from the rest. Of two, the second would only repeat the first.
        self.classes = len(card.classes) if len(card.classes) > 2 else 1
        self.head = nn.Conv2d(self.encoder.feature_info.channels()[0], self.classes, 1)
        self.register_buffer("field", torch.ones(1, 1, *card.plan.size))

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        card, tensors = weights.read(path, ClassifierCard)
        classifier = cls(card)
        weights.fill(classifier, tensors)
        return classifier.to(device).eval().channels_last()

    def maps(self, images: Tensor) -> Tensor:
        """Return the class activation maps, as (B, classes, h, w) logits."""
        seen, side = images * self.field, self.card.recipe.side
        if side < seen.shape[-1]:
            seen = functional.interpolate(seen, (side, side), mode="bilinear", antialias=True)
        return self.head(self.encoder(channels_last(seen))[0])

    def forward(self, images: Tensor) -> Tensor:
        """(B, classes) logits."""
        maps = self.maps(images)
        inside = maps[:, :, functional.adaptive_avg_pool2d(self.field, (maps.shape[2], maps.shape[3]))[0, 0] > 0.5]
        return inside.topk(max(1, int(self.card.recipe.pooled_share * inside.shape[-1]))).values.mean(dim=-1)


def train_classifier(
    card: ClassifierCard,
    images: Sequence[Array],
    classes: Sequence[str],
    *,
    imagenet_weights: Path | None,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> Classifier:
    """Fine-tune every layer. Target and other frames are drawn equally often, however rare either is."""
    field = common_field_of_view(images, card.plan)
    truth = torch.tensor([[name == known for known in card.classes] for name in classes], dtype=torch.float32)
    is_target = truth[:, 0].numpy()
    chances = np.where(is_target, 0.5 / is_target.sum(), 0.5 / (1 - is_target).sum()).astype(float)
    recipe = card.recipe

    def attempt(batch_size: int) -> Classifier:
        rng = np.random.default_rng(seed)
        with seeded(seed):
            classifier = Classifier(card, imagenet_weights=imagenet_weights, pretrained=True)
        classifier.field[0, 0] = field
        classifier.to(device).channels_last().train()
        optimiser = torch.optim.AdamW(classifier.parameters(), recipe.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: one_cycle(step, recipe.steps))
        for step, rows in enumerate(rng.choice(len(images), (recipe.steps, batch_size), p=chances / chances.sum())):
            batch = _colour_jitter(stacked([images[row] for row in rows], device), card.plan, rng)
            # The border is hidden before the frame is turned, or it could be turned into view.
            logits = classifier(flip(batch * classifier.field, step))
            loss = functional.binary_cross_entropy_with_logits(logits, truth[rows, : classifier.classes].to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            progress(step + 1, recipe.steps)
        return classifier.eval()

    classifier = fitting_memory(attempt, FRAMES_PER_STEP)
    if not all(tensor.isfinite().all() for tensor in classifier.state_dict().values()):
        raise UserError("The classifier's training diverged to NaN.")
    return classifier


def flip(images: Tensor, way: int) -> Tensor:
    """Apply one of a square's eight symmetries. Each of the first four undoes itself."""
    images = images.flip([axis for bit, axis in ((1, -1), (2, -2)) if way & bit])
    return images.transpose(-1, -2) if way & 4 else images


def _colour_jitter(images: Tensor, plan: Plan, rng: np.random.Generator) -> Tensor:
    count, channels = images.shape[:2]
    logs = rng.uniform(-LOG_GAIN, LOG_GAIN, (count, 1)) + rng.uniform(-LOG_TINT, LOG_TINT, (count, channels))
    black = images.new_tensor([(c.low - c.mean) / c.std for c in plan.intensity or ()] or [0])[:, None, None]
    return (images - black) * torch.from_numpy(logs).to(images).exp()[:, :, None, None] + black
