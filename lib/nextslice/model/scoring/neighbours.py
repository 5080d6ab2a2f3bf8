"""Exact nearest neighbours by matrix products, which beats an approximate index at a pool's size."""

import numpy as np
import torch

from nextslice.arrays import Array, Floats, Indices

DISTANCES_AT_ONCE = 2**24


def nearest(queries: Array, points: Array, count: int, device: torch.device) -> tuple[Indices, Floats]:
    """Return each query's `count` nearest points, nearest first, and their Euclidean distances."""
    known = torch.tensor(points, dtype=torch.float32, device=device)
    centre = known.mean(dim=0)
    known -= centre  # small norms keep the difference of squares below precise
    norms = torch.linalg.vector_norm(known, dim=1).square()
    step = max(1, DISTANCES_AT_ONCE // len(known))
    indices, distances = [], []
    for first in range(0, len(queries), step):
        asked = torch.tensor(queries[first : first + step], dtype=torch.float32, device=device) - centre
        best = torch.addmm(norms, asked, known.T, alpha=-2).topk(min(count, len(known)), largest=False)
        indices.append(best.indices.cpu().numpy())
        distances.append((best.values + asked.square().sum(dim=1, keepdim=True)).clamp(min=0).sqrt().cpu().numpy())
    return np.concatenate(indices), np.concatenate(distances)
