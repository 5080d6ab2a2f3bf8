"""Teaching SAM's decoder where this study's people draw their outlines, by simulated clicks on their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch.nn import functional

from nextslice.arrays import Array, Floats
from nextslice.interaction.outline import SURE, depth, resized
from nextslice.interaction.simulated import Click, next_click
from nextslice.model.networks.sam import Embedding, Sam
from nextslice.model.training.trainer import one_cycle

STEPS_AN_EXAMPLE = 10
MAX_STEPS = 200
LEARNING_RATE = 1e-4
FROM_NOTHING = 0.3
"""The share of examples that begin with no mask. The others begin with a flawed one, as a prediction is."""
CLICKS = 3


@dataclass(frozen=True)
class Example:
    """One class on one labelled slice."""

    embedding: Embedding
    inside: Array


def tune(sam: Sam, examples: Sequence[Example], rng: Generator) -> Iterator[None]:
    """Train a decoder in place. It yields after each step, so that more urgent work can come between."""
    parameters = sam.decoder_parameters()
    steps = min(MAX_STEPS, STEPS_AN_EXAMPLE * len(examples))
    optimiser = torch.optim.AdamW(parameters, LEARNING_RATE, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: one_cycle(step, steps))
    under_way: dict[int, tuple[Floats | None, list[Click]]] = {}
    for row in rng.integers(len(examples), size=steps).tolist():
        true = examples[row].inside
        if row not in under_way:
            under_way[row] = None if rng.random() < FROM_NOTHING else _flawed(true, rng), []
        start, clicks = under_way.pop(row)
        clicks = [*clicks, next_click(np.zeros_like(true) if start is None else start > 0, true, rng)]
        points = (np.array(clicks)[:, :2] + 0.5) / true.shape
        kinds = [int(each.adds) for each in clicks]
        with torch.enable_grad():
            [logits], _ = sam.forward(examples[row].embedding, points, kinds, start)
            _loss(logits, torch.from_numpy(resized(true, logits.shape)).to(logits.device)).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if len(clicks) < CLICKS:
            under_way[row] = resized(logits.detach().cpu().numpy(), true.shape), clicks
        yield


def _loss(logits: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
    """Dice, and cross-entropy against the structure's size, so that a small one counts as much as a large one."""
    chances = logits.sigmoid()
    dice = (2 * (chances * true).sum() + 1) / (chances.sum() + true.sum() + 1)
    return (
        1 - dice + functional.binary_cross_entropy_with_logits(logits, true, reduction="sum") / (2 * true.sum() + 100)
    )


def _flawed(true: Array, rng: Generator) -> Floats:
    """Logits of an outline that wanders from the true one by a fraction of the structure's radius."""
    radius = max(4, np.sqrt(true.sum() / np.pi))
    cells = max(3, int(max(true.shape) / max(radius, 8) / rng.uniform(0.7, 2)))
    noise = ndimage.zoom(rng.normal(size=(cells, cells)), np.divide(true.shape, cells)) + rng.normal() / 2
    distance = depth(true) - depth(~true) + radius * rng.uniform(0.1, 0.7) * noise
    return (SURE * distance / radius).clip(-SURE, SURE)
