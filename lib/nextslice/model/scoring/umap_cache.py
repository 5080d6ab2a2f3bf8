"""Keep UMAP's compiled kernels on disk. umap-learn compiles them anew in each process, which takes ten seconds."""

import contextlib
from typing import Any

from numba.core.caching import FunctionCache
from umap import layouts, umap_

KERNELS = (
    umap_.smooth_knn_dist,
    umap_.compute_membership_strengths,
    layouts._nb_optimize_layout_euclidean_single_epoch,
)


class _OptionalCache(FunctionCache):
    """numba's cache, except that a damaged file or a full disk costs a compilation and not the round."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)


def cache_kernels() -> None:
    """Cache them where numba caches umap-learn's other kernels: beside the package, or in `NUMBA_CACHE_DIR`."""
    for kernel in KERNELS:
        kernel._cache = _OptionalCache(kernel.py_func)  # what `enable_caching` does with the stock class
