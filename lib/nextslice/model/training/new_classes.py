"""Learning a class that was added later: its start in a trained network, and the labels that are older than it."""

import copy
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.model.inference.forward import run_network
from nextslice.model.networks.base import FIRST_LOGIT, Network, Output
from nextslice.model.training.examples import Example, stacked_targets

HEAD_START = 2
"""How far the new class's logit begins below that of the class that it lies in."""


@torch.no_grad()
def with_new_classes(network: Network, examples: Sequence[Example], new: Collection[int]) -> Network:
    """Return a copy in which each new class begins like the one that the network has so far taken it for.

    A tumour that was all liver must otherwise outgrow the liver's logit from nothing. The network then finds it
    easier to tell the newly labelled slices from the older ones than to learn what a tumour is.

    A class that it took for background begins afresh. Labels without it have made all of its weights negative, and
    the network could raise its logit only by silencing the last layer there, from where no gradient leads back.
    Its new weights are random, since zeros would at first pass no gradient to the layers below.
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
        if (outer := int(taken_for[number].argmax())) in (0, *new):
            bound = weight[0].numel() ** -0.5
            drawn = torch.empty(weight[0].shape).uniform_(
                -bound, bound, generator=torch.Generator().manual_seed(number)
            )
            weight[number - 1], bias[number - 1] = drawn - drawn.mean(), FIRST_LOGIT
        else:
            weight[number - 1], bias[number - 1] = weight[outer - 1], bias[outer - 1] - HEAD_START
    return started


def late_classes(examples: Sequence[Example]) -> set[int]:
    """Return the classes that some example shows, but that over a third of the examples say nothing about."""
    knowing = Counter(number for example in examples for number in example.target.known_classes)
    shown = {value for example in examples for value in example.target.values}
    return {number for number, count in knowing.items() if number in shown and 3 * count < 2 * len(examples)}


def completed(examples: Sequence[Example], late: Collection[int], teacher: Network) -> list[Example]:
    """Return the examples, with the teacher's masks for each late class that they say nothing about.

    Left open, such a class fades from the older slices as the others are trained there, and so from all like them.
    """

    def winners(output: Output, rows: slice) -> Array:
        return output.logits.max(dim=1).indices.cpu().numpy()

    if not examples:
        return []
    images = [example.image for example in examples]
    batches = run_network(teacher.for_inference(), images, images[0].shape[-2:], winners, mixed=True)
    masks = chain.from_iterable(batches)
    return [_completed(example, late, mask) for example, mask in zip(examples, masks, strict=True)]


def _completed(example: Example, late: Collection[int], predicted: Array) -> Example:
    target = example.target
    lacking = sorted(set(late) - target.known_classes)
    inside = target.coverage.any(axis=0)
    found = {number: flags for number in lacking if (flags := inside & (predicted == number)).any()}
    planes = dict(zip(target.values, target.coverage * ~np.isin(predicted, lacking), strict=True))
    planes |= {number: flags * np.uint8(255) for number, flags in found.items()}
    coverage = np.stack(list(planes.values()))
    filled = replace(target, values=list(planes), coverage=coverage, answered={*target.answered, *lacking})
    return Example(example.image, filled)
