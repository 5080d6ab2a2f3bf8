"""Giving a class its start in a trained network, once the class has its first examples."""

import copy
from collections.abc import Collection, Sequence

import torch
from torch.nn import functional

from nextslice.model.inference.forward import run_network
from nextslice.model.networks.base import Network, Output
from nextslice.model.training.examples import Example, stacked_targets

HEAD_START = 2
"""How far the new class's logit begins below that of the class that it lies in."""


@torch.no_grad()
def with_new_classes(network: Network, examples: Sequence[Example], new: Collection[int]) -> Network:
    """Return a copy in which each new class begins like the one that the network has so far taken it for.

    A tumour that was all liver must otherwise outgrow the liver's logit from nothing. The network then finds it
    easier to tell the newly labelled slices from the older ones than to learn what a tumour is.
    """
    showing = [example for example in examples if set(new) & set(example.target.values)]

    def overlaps(output: Output, rows: slice) -> torch.Tensor:
        coverage, _ = stacked_targets([example.target for example in showing[rows]], network.classes, network.device)
        winner = functional.one_hot(output.logits.argmax(dim=1), 1 + network.classes).float()
        return torch.einsum("bkhw,bhwp->kp", coverage, winner)

    images, started = [example.image for example in showing], copy.deepcopy(network)
    taken_for = torch.stack(list(run_network(network.for_inference(), images, images[0].shape[-2:], overlaps))).sum(0)
    weight, bias = (started.get_parameter(f"{network.HEAD}.{name}") for name in ("weight", "bias"))
    for number in new:
        if (outer := int(taken_for[number].argmax())) not in (0, *new):
            weight[number - 1], bias[number - 1] = weight[outer - 1], bias[outer - 1] - HEAD_START
    return started
