import subprocess
import sys

import numba

from nextslice.model.scoring import embedding
from nextslice.model.scoring.umap_cache import _OptionalCache

COUNT_HITS = """
from nextslice.model.scoring import embedding
from nextslice.model.scoring import umap_cache
embedding.warm_up()
print(*(len(kernel.stats.cache_hits) for kernel in umap_cache.KERNELS))
"""


def test_a_second_process_does_not_compile_umaps_kernels_again():
    embedding.warm_up()
    assert subprocess.check_output([sys.executable, "-c", COUNT_HITS], text=True).split() == ["1", "1", "1"]


def double(value):
    return 2 * value


def test_a_damaged_cache_is_replaced(tmp_path, monkeypatch):
    def hits():
        kernel = numba.njit(double)
        kernel._cache = _OptionalCache(double)
        assert kernel(2) == 4
        return len(kernel.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [hits(), hits()] == [0, 1]
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(b"")
    assert [hits(), hits()] == [0, 1]
