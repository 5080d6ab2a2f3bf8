"""Pair the masks in a folder with their images: by name, by folder, or by grid. Imports and benchmarks share this."""

from nextslice.images.masks.pairing.folder import pair_masks
from nextslice.images.masks.pairing.outcome import Pairing

__all__ = ["Pairing", "pair_masks"]
