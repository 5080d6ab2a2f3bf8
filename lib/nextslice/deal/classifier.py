"""A classifier that learns from image-level labels, and sees only the field of view that all frames share."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.deal.feature_maps import balanced
from nextslice.deal.field_of_view import common_field_of_view
from nextslice.deal.gate import FrameClassifier, Gate, GateCard
from nextslice.deal.recipe import CamRecipe
from nextslice.errors import UserError
from nextslice.model.inference.forward import run_network, stacked
from nextslice.model.inference.plan import Plan
from nextslice.model.networks import weights
from nextslice.model.networks.devices import Progress, fitting_memory, mixed_precision, seeded
from nextslice.model.training.trainer import one_cycle

FRAMES_PER_STEP = 16
LOG_GAIN = 0.3
LOG_TINT = 0.075
SHIFT = 0.04
FALSE_ALARMS = 0.08
ENOUGH_HELD_BACK = 24
"""With fewer, the threshold is the highest of their logits, and one odd frame then costs many findings."""
HELD_BACK_SHARE, MIN_HELD_BACK = 0.25, 10
"""Of the frames without the target. They set the gate's threshold, and so must be new to the classifier."""


class ClassifierCard(BaseModel, frozen=True):
    """What a classifier's weights are: its recipe, its input, and its classes."""

    recipe: CamRecipe
    plan: Plan
    classes: tuple[str, ...]
    """The target comes first."""
    holds_back: bool = True
    """Whether some frames are kept from it, to set the threshold."""
    threshold: float = 0
    """The target's logit above which a frame counts as showing it."""


class Classifier(FrameClassifier):
    """A classifier with its card. Each class is told from the rest; of two, the second would only repeat the first."""

    def __init__(self, card: ClassifierCard) -> None:
        classes = len(card.classes) if len(card.classes) > 2 else 1
        super().__init__(card.recipe, shape=(card.plan.channels, *card.plan.size), classes=classes)
        self.card = card

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        card, tensors = weights.read(path, ClassifierCard)
        classifier = cls(card)
        weights.fill(classifier, tensors)
        return classifier.to(device).eval().channels_last()

    @property
    def as_gate(self) -> Gate:
        return Gate(GateCard(architecture=self.architecture, classes=self.classes, threshold=self.card.threshold), self)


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
    """Fine-tune a classifier, and choose its threshold on frames that it has not learnt from."""
    field, recipe = common_field_of_view(images, card.plan), card.recipe
    truth = torch.tensor([[name == known for known in card.classes] for name in classes])
    is_target = truth[:, 0].numpy()
    others = np.random.default_rng(seed).permutation(np.flatnonzero(~is_target))
    count = max(round(HELD_BACK_SHARE * len(others)), min(ENOUGH_HELD_BACK, len(others) // 2))
    held_back = others[: count if card.holds_back and count >= MIN_HELD_BACK else 0]
    learnt, reach = np.setdiff1d(np.arange(len(images)), held_back), round(SHIFT * card.plan.size[0])

    def attempt(batch_size: int) -> Classifier:
        rng = np.random.default_rng(seed)
        with seeded(seed):
            classifier = Classifier(card)
        classifier.load_imagenet(imagenet_weights)
        classifier.field[0, 0] = field
        classifier.to(device).channels_last().train()
        head = [*classifier.norm.parameters(), *classifier.head.parameters()]
        groups = [
            {"params": classifier.encoder.parameters()},
            {"params": head, "lr": recipe.head_rate or recipe.learning_rate},
        ]
        optimiser = torch.optim.AdamW(groups, recipe.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: one_cycle(step, recipe.steps))
        for step, rows in enumerate(learnt[balanced(is_target[learnt], (recipe.steps, batch_size), rng)]):
            batch = _colour_jitter(stacked([images[row] for row in rows], device), card.plan, rng)
            # The border is hidden before the frame is moved, or it could be moved into view.
            batch = flip(batch * classifier.field, step).roll(rng.integers(-reach, reach + 1, 2).tolist(), (2, 3))
            with mixed_precision(device):
                logits = classifier(batch)
            loss = functional.binary_cross_entropy_with_logits(logits, truth[rows, : classifier.classes].to(logits))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            progress(step + 1, recipe.steps)
        return classifier.eval()

    classifier = fitting_memory(attempt, FRAMES_PER_STEP)
    if not all(tensor.isfinite().all() for tensor in classifier.state_dict().values()):
        raise UserError("The classifier's training diverged to NaN.")
    batches = run_network(
        classifier, [images[row] for row in held_back], card.plan.size, lambda logits, _: logits[:, 0]
    )
    classifier.card = card.model_copy(update={"threshold": threshold([x for some in batches for x in some.tolist()])})
    return classifier


def threshold(logits: Sequence[float]) -> float:
    """Return a threshold, from the logits of frames without the target, that few more such frames will be above.

    A new frame is as likely to take any rank among these, so on average `FALSE_ALARMS` of them pass, or one in
    `len(logits) + 1` if that is more. It is never below 0, where the classifier itself says no.
    """
    return max([0.0, *sorted(logits)[: math.ceil((1 - FALSE_ALARMS) * (len(logits) + 1))]])


def flip(images: Tensor, way: int) -> Tensor:
    """Apply one of a square's eight symmetries. Each of the first four undoes itself."""
    images = images.flip([axis for bit, axis in ((1, -1), (2, -2)) if way & bit])
    return images.transpose(-1, -2) if way & 4 else images


def _colour_jitter(images: Tensor, plan: Plan, rng: np.random.Generator) -> Tensor:
    count, channels = images.shape[:2]
    logs = rng.uniform(-LOG_GAIN, LOG_GAIN, (count, 1)) + rng.uniform(-LOG_TINT, LOG_TINT, (count, channels))
    black = images.new_tensor([(c.low - c.mean) / c.std for c in plan.intensity or ()] or [0])[:, None, None]
    return (images - black) * torch.from_numpy(logs).to(images).exp()[:, :, None, None] + black
