"""From what the strategies need to the least work that yields it."""

import time
from collections.abc import Callable, Collection, Sequence

import torch

from nextslice.arrays import Array
from nextslice.model.inference.plan import Box
from nextslice.model.networks.base import Network
from nextslice.model.networks.devices import Progress
from nextslice.model.scoring import embedding
from nextslice.model.scoring.forward import MEASURES, measure

EMBEDDINGS = {"umap": embedding.umap, "pca": embedding.pca}


def measures_for(needs: Collection[str]) -> list[str]:
    """Return the measures that the forward pass must yield. A map is made from the sketch."""
    return [name for name in MEASURES if name in needs or (name == "sketch" and EMBEDDINGS.keys() & needs)]


def score_slices(
    network: Network,
    images: Sequence[Array],
    boxes: Sequence[Box],
    needs: Collection[str],
    *,
    seed: int,
    progress: Progress,
) -> tuple[dict[str, Array], dict[str, float]]:
    """Compute those of `needs` that come from the network. Returns one row a slice, and each step's seconds."""
    if not (images and (measures := measures_for(needs))):
        return {}, {}
    return with_maps(lambda: measure(network, images, boxes, measures, progress), needs, seed, network.device)


def with_maps(
    measured: Callable[[], dict[str, Array]], needs: Collection[str], seed: int, device: torch.device
) -> tuple[dict[str, Array], dict[str, float]]:
    """Run a forward pass, and fit the maps among `needs` to its sketches. Also returns each step's seconds."""
    started, arrays = time.perf_counter(), measured()
    seconds = {"forward": time.perf_counter() - started} if arrays else {}
    for name in [name for name in EMBEDDINGS if name in needs]:
        started = time.perf_counter()
        arrays[name] = EMBEDDINGS[name](arrays["sketch"], seed=seed, device=device)
        seconds[name] = time.perf_counter() - started
    return arrays, seconds
