"""One round of training."""

import copy
import math
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator

from nextslice.errors import UserError
from nextslice.networks.base import Network
from nextslice.networks.devices import Progress, fitting_memory, mixed_precision, to_device
from nextslice.training.augment import augment
from nextslice.training.counts import segmentation_counts
from nextslice.training.crops import around_a_patch, is_worth_cropping
from nextslice.training.examples import Batch, Example, known_only
from nextslice.training.losses import LOSSES
from nextslice.training.muon import Muon, suits_muon
from nextslice.training.recipes import Recipe

MAX_START_EPOCHS = 50
WARM_UP = 0.1


def train(
    start: Network,
    examples: Sequence[Example],
    recipe: Recipe,
    *,
    seed: Sequence[int],
    first: bool,
    progress: Progress,
    unseen: Collection[int] = (),
) -> tuple[Network, float]:
    """Return a trained copy of `start`, and its loss over the last steps.

    Args:
        first: Whether `start` is untrained.
        unseen: The classes that no example shows. They stay as they are wherever they are unknown.
    """

    def attempt(slices_per_step: int) -> tuple[Network, float]:
        network = copy.deepcopy(start).channels_last().train()
        fitted = recipe.model_copy(update={"slices_per_step": slices_per_step})
        return network, _fit(network, examples, fitted, np.random.default_rng(seed), first, progress, unseen)

    return fitting_memory(attempt, recipe.slices_per_step)


class Trainer:
    """The recipe's loss, optimisers and schedule, for a round of `steps`."""

    def __init__(self, network: Network, recipe: Recipe, steps: int, unseen: Collection[int] = ()) -> None:
        is_seen = torch.tensor([number not in unseen for number in range(1, network.classes + 1)])
        self._is_seen = to_device(is_seen[:, None, None], network.device) if unseen else None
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
        if self._is_seen is not None:  # with no example to hold it back, it would spread over every unknown pixel
            logits, _ = known_only(logits, batch.coverage, batch.known | self._is_seen)
        loss = self._loss(logits.float(), batch)
        loss.backward()
        for optimiser in self._optimisers:
            optimiser.step()
            optimiser.zero_grad()
        for schedule in self._schedules:
            schedule.step()
        return loss.detach()


def next_batch(examples: Sequence[Example], network: Network, recipe: Recipe, rng: Generator) -> Batch:
    """Put one step's examples on the network's device, augmented if the recipe says so."""
    if not recipe.augment:
        return Batch.of(examples, classes=network.classes, device=network.device)
    patch = recipe.patch
    if is_cropped := bool(patch and is_worth_cropping(examples[0], patch)):
        examples = [around_a_patch(example, patch or 0, rng) for example in examples]
    batch = Batch.of(examples, classes=network.classes, device=network.device)
    return augment(batch, rng, mirror=recipe.mirror, patch=patch, is_centred=is_cropped)


def _fit(
    network: Network,
    examples: Sequence[Example],
    recipe: Recipe,
    rng: Generator,
    first: bool,
    progress: Progress,
    unseen: Collection[int],
) -> float:
    steps_an_epoch = math.ceil(len(examples) / recipe.slices_per_step)
    can_reach_dice = first and not recipe.steps and any(example.has_foreground for example in examples)
    stop_dice = recipe.start_dice if can_reach_dice else None
    steps = recipe.steps or steps_an_epoch * (MAX_START_EPOCHS if stop_dice else recipe.epochs)
    trainer, order = Trainer(network, recipe, steps, unseen), _reshuffled(examples, rng)

    losses = []
    for step in range(1, steps + 1):
        batch = next_batch(list(islice(order, recipe.slices_per_step)), network, recipe, rng)
        losses.append(trainer.step(batch))
        progress(step, steps)
        if stop_dice and step % steps_an_epoch == 0 and (segmentation_counts(network, examples).dice or 0) >= stop_dice:
            break

    if not torch.stack([tensor.isfinite().all() for tensor in [*network.state_dict().values(), losses[-1]]]).all():
        raise UserError("Training diverged to NaN, so the previous model stays in use.")
    return float(torch.stack(losses[-20:]).mean())


def one_cycle(step: int, steps: int) -> float:
    """Return a step's share of the learning rate: a linear rise, then half a cosine down to 0."""
    return min((step + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2)


def _reshuffled(examples: Sequence[Example], rng: Generator) -> Iterator[Example]:
    while True:
        yield from (examples[index] for index in rng.permutation(len(examples)))
