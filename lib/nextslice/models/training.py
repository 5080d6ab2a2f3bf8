"""One round of training."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator

from nextslice.errors import UserError
from nextslice.models.augment import augment
from nextslice.models.devices import fitting_memory
from nextslice.models.examples import Batch, Example
from nextslice.models.losses import LOSSES
from nextslice.models.network import Network
from nextslice.models.recipes import Recipe

Progress = Callable[[int, int], None]
"""Told how much is done, of how much. It may raise to stop the work."""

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


@torch.inference_mode()
def dice_on(network: Network, examples: Sequence[Example], *, batch_size: int = 4) -> float | None:
    """Dice pooled over the slices, then averaged over the classes that occur in them, if any does."""
    network, classes = network.tuned(), network.classes
    counts = torch.zeros(3, classes, device=network.device)
    for first in range(0, len(examples), batch_size):
        batch = Batch.of(examples[first : first + batch_size], classes=classes, device=network.device)
        winner = network(batch.images).logits.argmax(dim=1, keepdim=True)
        judged = batch.coverage.sum(dim=1, keepdim=True) * batch.answered[:, :, None, None]
        predicted, true = torch.zeros_like(batch.coverage).scatter(1, winner, 1)[:, 1:] * judged, batch.coverage[:, 1:]
        counts += torch.stack([predicted * true, predicted, true]).sum((1, 3, 4))
    overlap, predicted, true = counts[:, counts[2] > 0]
    return float((2 * overlap / (predicted + true)).mean()) if len(true) else None


def _fit(
    network: Network, examples: Sequence[Example], recipe: Recipe, rng: Generator, first: bool, progress: Progress
) -> float:
    steps_an_epoch = math.ceil(len(examples) / recipe.slices_per_step)
    can_reach_dice = first and not recipe.steps and any(example.has_foreground for example in examples)
    stop_dice = recipe.start_dice if can_reach_dice else None
    steps = recipe.steps or steps_an_epoch * (MAX_START_EPOCHS if stop_dice else recipe.epochs)
    optimiser = torch.optim.AdamW(
        network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda s: one_cycle(s, steps) if recipe.one_cycle else 1)
    order = _reshuffled(examples, rng)

    losses = []
    for step in range(1, steps + 1):
        chosen = list(islice(order, recipe.slices_per_step))
        batch = Batch.of(chosen, classes=network.classes, device=network.device)
        if recipe.augment:
            batch = augment(batch, rng, frames=recipe.is_deal)
        loss = LOSSES[recipe.loss](network(batch.images).logits, batch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.detach())
        progress(step, steps)
        if stop_dice and step % steps_an_epoch == 0 and (dice_on(network, examples) or 0) >= stop_dice:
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
