"""One round of training."""

import copy
import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator

from nextslice.errors import UserError
from nextslice.networks.base import Network
from nextslice.networks.devices import Progress, fitting_memory, mixed_precision
from nextslice.training.augment import augment
from nextslice.training.counts import segmentation_counts
from nextslice.training.examples import Batch, Example
from nextslice.training.losses import LOSSES
from nextslice.training.muon import Muon, suits_muon
from nextslice.training.recipes import Recipe

MAX_START_EPOCHS = 50
WARM_UP = 0.1


def train(
    start: Network, examples: Sequence[Example], recipe: Recipe, *, seed: Sequence[int], first: bool, progress: Progress
) -> tuple[Network, float]:
    """Return a trained copy of `start`, and its loss over the last steps."""

    def attempt(slices_per_step: int) -> tuple[Network, float]:
        network = copy.deepcopy(start).channels_last().train()
        fitted = recipe.model_copy(update={"slices_per_step": slices_per_step})
        return network, _fit(network, examples, fitted, np.random.default_rng(seed), first, progress)

    return fitting_memory(attempt, recipe.slices_per_step)


class Trainer:
    """The recipe's loss, optimisers and schedule, for a round of `steps`."""

    def __init__(self, network: Network, recipe: Recipe, steps: int) -> None:
        self._network, self._loss = network, LOSSES[recipe.loss]
        kernels = {parameter: None for parameter in network.parameters() if recipe.muon_rate and suits_muon(parameter)}
        others = [parameter for parameter in network.parameters() if parameter not in kernels]
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True),
            *([Muon(list(kernels), lr=recipe.muon_rate, weight_decay=recipe.weight_decay)] if kernels else []),
        ]
        self._schedules = [
            torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: one_cycle(step, steps))
            for optimiser in (self._optimisers if recipe.one_cycle else [])
        ]

    def step(self, batch: Batch) -> torch.Tensor:
        """Take one step of gradient descent, and return its loss."""
        with mixed_precision(batch.images.device):
            logits = self._network(batch.images).logits
        loss = self._loss(logits.float(), batch)
        loss.backward()
        for optimiser in self._optimisers:
            optimiser.step()
            optimiser.zero_grad()
        for schedule in self._schedules:
            schedule.step()
        return loss.detach()


def _fit(
    network: Network, examples: Sequence[Example], recipe: Recipe, rng: Generator, first: bool, progress: Progress
) -> float:
    steps_an_epoch = math.ceil(len(examples) / recipe.slices_per_step)
    can_reach_dice = first and not recipe.steps and any(example.has_foreground for example in examples)
    stop_dice = recipe.start_dice if can_reach_dice else None
    steps = recipe.steps or steps_an_epoch * (MAX_START_EPOCHS if stop_dice else recipe.epochs)
    trainer, order = Trainer(network, recipe, steps), _reshuffled(examples, rng)

    losses = []
    for step in range(1, steps + 1):
        chosen = list(islice(order, recipe.slices_per_step))
        batch = Batch.of(chosen, classes=network.classes, device=network.device)
        if recipe.augment:
            batch = augment(batch, rng, mirror=recipe.mirror, patch=recipe.patch)
        losses.append(trainer.step(batch))
        progress(step, steps)
        if stop_dice and step % steps_an_epoch == 0 and (segmentation_counts(network, examples).dice or 0) >= stop_dice:
            break

    if not all(tensor.isfinite().all() for tensor in [*network.state_dict().values(), losses[-1]]):
        raise UserError("Training diverged to NaN, so the previous model stays in use.")
    return float(torch.stack(losses[-20:]).mean())


def one_cycle(step: int, steps: int) -> float:
    """A linear rise, then half a cosine down to 0."""
    return min((step + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2)


def _reshuffled(examples: Sequence[Example], rng: Generator) -> Iterator[Example]:
    while True:
        yield from (examples[index] for index in rng.permutation(len(examples)))
