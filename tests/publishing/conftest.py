import pytest

from tests.helpers import Bench
from tests.publishing.phantoms import TINY, fill, finish, train


@pytest.fixture(scope="package")
def trained(tmp_path_factory):
    """A study with a model of a, b and c. Of its test cases, t1 and t2 are signed, and t3 is not."""
    bench = Bench(tmp_path_factory.mktemp("trained"))
    bench.masks = fill(bench, ["a", "b", "c", "d", "e", "t1", "t2", "t3"])
    bench.open(inline=True, test_cases="t1,t2,t3", **TINY).study.start()
    for name in ("a", "b", "t1", "t2"):
        finish(bench, name, bench.masks[name], "<b>ann")
    bench.submit("c", bench.masks["c"], slices="all", author="<b>ann")
    train(bench)
    yield bench
    bench.close()
