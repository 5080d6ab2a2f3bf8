"""Making a network as bold as the quick model.

With few labels, a network finds the sure core of a structure in a new patient, and leaves the rest. Teaching on its
own masks keeps that up. The quick model's edges are coarse, but the amount that it finds is about right.
"""

import copy
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from nextslice.model.networks.base import Network
from nextslice.model.quick.pair import EQUAL_TRUST, winners

MAX_SHIFT = 3.0
"""Of a logit. With more, a young network's haze over the background would be taken for structures."""
MAX_LATER_SHIFT = 1.5
"""After the first round, more of what only the quick model finds is false."""
SHIFTS = 30


def shifts_to_match(pairs: Iterable[tuple[Tensor, Tensor]], trust: Sequence[float], excess: Tensor) -> Tensor:
    """Return how far to raise each class's logit, so that the network finds as many pixels as the quick model.

    Args:
        pairs: The network's and the quick model's (1 + K, H, W) probabilities, slice by slice.
        trust: The quick model's say in each class. With less than the network's, it moves the network less.
        excess: By how many times the quick model finds too much of each class, even where it has a label.
    """
    lacking = torch.zeros(len(trust))
    near = torch.zeros(len(trust), SHIFTS)
    for network, quick in pairs:
        own, other = winners(network), winners(quick)
        behind = (network[0] / network[1:])[:, own == 0].log()
        for row in range(len(trust)):
            lacking[row] += (other == row + 1).sum() / excess[row].clamp(min=1) - (own == row + 1).sum()
            near[row] += behind[row].clamp(max=2 * MAX_SHIFT).histc(SHIFTS, 0, MAX_SHIFT)
    steps = (near.cumsum(dim=1) <= lacking[:, None]).sum(dim=1) * (lacking > 0)
    return steps * MAX_SHIFT / SHIFTS * (torch.tensor(trust) / EQUAL_TRUST).clamp(max=1)


@torch.no_grad()
def shifted(network: Network, shifts: Tensor) -> Network:
    """Return a copy whose classes' logits are higher by so much."""
    bolder = copy.deepcopy(network)
    bolder.get_parameter(f"{network.HEAD}.bias").add_(shifts.to(network.device))
    return bolder
