"""A two-layer GCN that tells labelled frames from unlabelled ones (Caramalau et al. 2021).

Its graph joins every pair of frames by the cosine similarity of their features. That matrix has the
features' rank, so it is applied as two thin products and never built.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextslice.arrays import Array, Floats
from nextslice.model.networks.devices import seeded

HIDDEN = 128
UNLABELLED_WEIGHT = 1.2
LEARNING_RATE = 1e-2
WEIGHT_DECAY = 5e-4


def propagate(unit_features: Tensor, values: Tensor) -> Tensor:
    """Return each frame's own values plus the mean of the others', weighted by similarity."""
    own = unit_features.square().sum(dim=1, keepdim=True)
    degree = unit_features @ unit_features.sum(dim=0)[:, None] - own
    return values + (unit_features @ (unit_features.T @ values) - own * values) / degree.clamp(min=1e-6)


def graph_scores(features: Floats, is_labelled: Array, *, steps: int, seed: int) -> tuple[Floats, Floats]:
    """Train the graph network, and return each frame's confidence that it is labelled, and its hidden features."""
    unit, labelled = functional.normalize(torch.from_numpy(features).float()), torch.from_numpy(is_labelled)
    with seeded(seed):
        first, second = nn.Linear(unit.shape[1], HIDDEN), nn.Linear(HIDDEN, 1)
    optimiser = torch.optim.Adam([*first.parameters(), *second.parameters()], LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    inputs = propagate(unit, unit)

    def forward() -> tuple[Tensor, Tensor]:
        hidden = first(inputs).relu()
        return propagate(unit, second(hidden))[:, 0], hidden

    for _ in range(steps if 0 < np.count_nonzero(is_labelled) < len(is_labelled) else 0):
        logits = forward()[0]
        loss = functional.softplus(-logits[labelled]).mean()
        loss = loss + UNLABELLED_WEIGHT * functional.softplus(logits[~labelled]).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    with torch.no_grad():
        logits, hidden = forward()
    return logits.sigmoid().numpy(), hidden.numpy()
