"""From what the strategies need to the least work that yields it."""

from collections.abc import Collection

from nextslice.model.scoring import embedding
from nextslice.model.scoring.forward import MEASURES

EMBEDDINGS = {"umap": embedding.umap, "pca": embedding.pca}


def measures_for(needs: Collection[str]) -> list[str]:
    """Return the measures that the forward pass must yield. A map is made from the sketch."""
    return [name for name in MEASURES if name in needs or (name == "sketch" and EMBEDDINGS.keys() & needs)]
