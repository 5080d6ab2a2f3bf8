"""One round of training."""

import copy
import math
from collections.abc import Collection, Iterator, Sequence
from itertools import count, islice
from typing import TypeVar

import numpy as np
import torch
from numpy.random import Generator

from nextslice.errors import UserError
from nextslice.model.networks.base import Network
from nextslice.model.networks.devices import Progress, fitting_memory, mixed_precision, to_device
from nextslice.model.training.augment import Changes, augment, drawn
from nextslice.model.training.counts import segmentation_counts
from nextslice.model.training.examples import Batch, Example, known_only
from nextslice.model.training.graphs import Replayed
from nextslice.model.training.losses import LOSSES
from nextslice.model.training.muon import Muon, suits_muon
from nextslice.model.training.recipes import Recipe

T = TypeVar("T")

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
    """The recipe's augmentation, loss, optimisers and schedule, for a round of `steps`."""

    def __init__(self, network: Network, recipe: Recipe, steps: int, unseen: Collection[int] = ()) -> None:
        device, decay = network.device, recipe.weight_decay
        is_seen = torch.tensor([number not in unseen for number in range(1, network.classes + 1)])
        self._is_seen = to_device(is_seen[:, None, None], device) if unseen else None
        self._network, self._recipe = network, recipe
        self._shares = (one_cycle(step, steps) if recipe.one_cycle else 1.0 for step in count())
        # The optimisers hold views of these rates, which change in place, so that a recorded step follows them.
        self._peaks = to_device(torch.tensor([recipe.learning_rate, recipe.pretrained_rate, recipe.muon_rate]), device)
        self._rates = self._peaks.clone()

        for parameter in network.early_parameters() if recipe.freezes_early_layers else ():
            parameter.requires_grad_(False)
        pretrained = dict.fromkeys(network.pretrained_parameters())
        fresh = [parameter for parameter in network.parameters() if parameter not in pretrained]
        kernels = {parameter: None for parameter in fresh if recipe.muon_rate and suits_muon(parameter)}
        groups = [[parameter for parameter in fresh if parameter not in kernels], list(pretrained)]
        adam = [{"params": group, "lr": rate} for group, rate in zip(groups, self._rates, strict=False) if group]
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(adam, weight_decay=decay, fused=True, capturable=device.type == "cuda"),
            *([Muon(list(kernels), lr=self._rates[2], weight_decay=decay)] if kernels else []),
        ]

    def step(self, batch: Batch, changes: Changes | None = None) -> torch.Tensor:
        """Take one step of gradient descent, and return its loss. The schedule moves on by `advance` alone."""
        if changes:
            batch = augment(batch, changes)
        with mixed_precision(batch.images.device):
            logits = self._network(batch.images).logits
        if self._is_seen is not None:  # with no example to hold it back, it would spread over every unknown pixel
            logits, _ = known_only(logits, batch.coverage, batch.known | self._is_seen)
        loss = LOSSES[self._recipe.loss](logits.float(), batch)
        loss.backward()
        for optimiser in self._optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return loss.detach()

    def advance(self) -> None:
        """Set the learning rates of the next step."""
        torch.mul(self._peaks, next(self._shares), out=self._rates)


def next_batch(
    examples: Sequence[Example], network: Network, recipe: Recipe, rng: Generator
) -> tuple[Batch, Changes | None]:
    """Put one step's examples on the network's device, with the changes that the recipe's augmentation draws."""
    changes = None
    if recipe.augmentation:
        examples, changes = drawn(examples, recipe.augmentation, recipe.patch, rng, network.device)
    return Batch.of(examples, classes=network.classes, device=network.device), changes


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
    trainer, order = Trainer(network, recipe, steps, unseen), reshuffled(examples, rng)
    descend = Replayed(trainer.step, network.device) if network.device.type == "cuda" else trainer.step

    losses = []
    for step in range(1, steps + 1):
        trainer.advance()
        losses.append(descend(*next_batch(list(islice(order, recipe.slices_per_step)), network, recipe, rng)))
        progress(step, steps)
        if stop_dice and step % steps_an_epoch == 0 and (segmentation_counts(network, examples).dice or 0) >= stop_dice:
            break

    if not torch.stack([tensor.isfinite().all() for tensor in [*network.state_dict().values(), losses[-1]]]).all():
        raise UserError("Training diverged to NaN, so the previous model stays in use.")
    return float(torch.stack(losses[-20:]).mean())


def one_cycle(step: int, steps: int) -> float:
    """Return a step's share of the learning rate: a linear rise, then half a cosine down to 0."""
    return min((step + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2)


def reshuffled(items: Sequence[T], rng: Generator) -> Iterator[T]:
    """Yield the items without end, in a new order each time."""
    while True:
        yield from (items[index] for index in rng.permutation(len(items)))
