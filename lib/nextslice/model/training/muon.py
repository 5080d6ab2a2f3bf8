"""Muon (Jordan et al. 2024) for convolutions: momentum whose update is made nearly orthogonal.

A round is only a few hundred steps, and in those it gets much further than Adam. PyTorch's own Muon takes
matrices alone, and always works in bfloat16, which most CPUs emulate slowly.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from nextslice.model.networks.devices import mixed_precision

MOMENTUM = 0.9
QUINTIC = (3.4445, -4.775, 2.0315)
ITERATIONS = 4
MIN_CHANNELS = 8


def suits_muon(parameter: Tensor) -> bool:
    """Return whether this is a hidden convolution. Biases, norms and the thin outer layers are left to Adam."""
    return parameter.ndim == 4 and min(parameter.shape[:2]) >= MIN_CHANNELS


def orthogonalised(matrix: Tensor) -> Tensor:
    """Bring all but the smallest singular values near 1, by Newton-Schulz steps."""
    linear, cubic, quintic = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    with mixed_precision(matrix.device):
        for _ in range(ITERATIONS):
            gram = matrix @ matrix.T
            matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    """The optimiser, for channels-last convolution kernels."""

    def __init__(self, kernels: Iterable[Tensor], *, lr: Tensor, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kept = 1 - group["lr"] * group["weight_decay"]
            for kernel in group["params"]:
                weights = kernel.permute(0, 2, 3, 1)  # as channels-last kernels lie in memory
                gradient, state = kernel.grad.permute(0, 2, 3, 1).flatten(1), self.state[kernel]
                if not state:
                    state["momentum"] = torch.zeros_like(gradient)
                ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
                weights.mul_(kept).addcmul_(orthogonalised(ahead).view(weights.shape), group["lr"], value=-1)
