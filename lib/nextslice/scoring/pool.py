"""From what the strategies need to the least work that yields it."""

import time
from collections.abc import Collection, Sequence

from nextslice.arrays import Array
from nextslice.inference.plan import Box
from nextslice.networks.base import Network
from nextslice.networks.devices import Progress
from nextslice.scoring import embedding
from nextslice.scoring.forward import MEASURES, measure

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
    maps = [name for name in EMBEDDINGS if name in needs]
    measures = measures_for(needs)
    if not (images and measures):
        return {}, {}

    started = time.perf_counter()
    arrays = measure(network, images, boxes, measures, progress)
    seconds = {"forward": time.perf_counter() - started}
    for name in maps:
        started = time.perf_counter()
        arrays[name] = EMBEDDINGS[name](arrays["sketch"], seed=seed, device=network.device)
        seconds[name] = time.perf_counter() - started
    return arrays, seconds
