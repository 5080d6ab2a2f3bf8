"""Shrinking a long feature vector while keeping the distances between vectors."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

SKETCH_LENGTH = 2048


def sketch(features: Tensor) -> Tensor:
    """A count sketch of (B, C, H, W): each value gets a fixed random sign and is added to one bucket.

    Inner products are kept in expectation. Pooling would instead discard where things are.
    """
    rows = features.permute(0, 2, 3, 1).flatten(1)  # no copy for channels-last features
    length = rows.shape[1]
    if length <= SKETCH_LENGTH:
        return rows
    signed = functional.pad(rows * _signs(length, rows.device), (0, -length % SKETCH_LENGTH))
    return signed.view(len(rows), -1, SKETCH_LENGTH).sum(dim=1)


@lru_cache(maxsize=4)
def _signs(length: int, device: torch.device) -> Tensor:
    return (torch.randint(2, (length,), generator=torch.Generator().manual_seed(0)) * 2.0 - 1).to(device)
