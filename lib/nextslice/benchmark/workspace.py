"""What is costly to make, and the same for every run on a fold. A replay keeps it from one run to the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cachetools import LRUCache, cachedmethod

from nextslice.arrays import Mask
from nextslice.benchmark.cases import Case, lay_out
from nextslice.benchmark.design import Fold
from nextslice.images.formats.files import read_file
from nextslice.images.image import Image

IMAGE_BYTES = 2**29
MASK_BYTES = 2**28


class Workspace:
    """A folder and some memory, for one run at a time. It holds nothing that depends on labels or on a model."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._images: LRUCache[Path, Image] = LRUCache(IMAGE_BYTES, lambda image: image.voxels.nbytes)
        self._masks: LRUCache[object, Mask] = LRUCache(MASK_BYTES, lambda mask: mask.nbytes)

    def pool(self, fold: Fold) -> Path:
        """Return a folder with the fold's pool, and none of its test images."""
        folder = self._folder / f"pool-{fold.number}"
        return folder if folder.exists() else lay_out(fold.pool, folder)

    def held_out(self, fold: Fold) -> Path:
        """Return the folder for the fold's test images."""
        return self._folder / f"test-{fold.number}"

    @cachedmethod(lambda self: self._images)
    def image(self, path: Path) -> Image:
        return read_file(path)

    @cachedmethod(lambda self: self._masks, key=lambda self, case: (case.name, case.kept))
    def truth(self, case: Case) -> Mask:
        return case.truth()

    @contextmanager
    def lending_cache(self, fold: Fold, state: Path) -> Iterator[None]:
        """Move the last run's cache into a state folder, and take it back afterwards.

        It holds the pool on the network's grid and its frozen features, each filed under all that it depends on.
        """
        kept = self._folder / f"cache-{fold.number}"
        lent = state / "cache"
        if kept.exists() and not lent.exists():
            state.mkdir(exist_ok=True)
            kept.rename(lent)
        yield
        if lent.exists() and not kept.exists():
            lent.rename(kept)
