"""What every strategy in the registry promises."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextslice.deal.settings import CAM_ARRAYS, DealSettings
from nextslice.strategies import Choice, Pool, Strategy
from nextslice.strategies.base import ARRAYS

STRATEGIES = DealSettings.known_strategies()

COLUMNS = dict.fromkeys(ARRAYS, (2,)) | dict.fromkeys(["entropy", "cost", "off_centre", "pixel_distance"], ())
COLUMNS |= dict.fromkeys([*CAM_ARRAYS, "gcn_confidence", "looks_labelled"], ())
COLUMNS |= dict.fromkeys(["thumbnails", "sketch", "pixels", "gradient", "class_entropy"], (5,))


def pool_for(strategy, size, labelled, kind):
    """Holds only what the strategy says that it needs."""
    rng = np.random.default_rng(size)

    def rows(name, count):
        values = rng.random((count, *COLUMNS[name]), np.float32)
        values[{"varied": slice(0), "mostly blank": slice(2, None), "constant": slice(None)}[kind]] = 0
        if name == "candidate_umap":
            values[6:] = np.nan
        return values

    needs = sorted(strategy.needs)
    return Pool(size, {name: rows(name, size) for name in needs}, {name: rows(name, labelled) for name in needs})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", STRATEGIES)
@given(
    size=st.integers(0, 5) | st.sampled_from([40, 300]),
    labelled=st.sampled_from([0, 1, 20]),
    count=st.integers(1, 9),
    kind=st.sampled_from(["varied", "mostly blank", "constant"]),
)
def test_distinct_repeatable_picks_with_reasons_from_any_pool(name, size, labelled, count, kind):
    pool = pool_for(STRATEGIES[name], size, labelled, kind)
    picks = STRATEGIES[name](pool, count=count, rng=np.random.default_rng(1))
    assert len({pick.row for pick in picks} & set(range(size))) == len(picks) == min(count, size)
    assert all(pick.reason.endswith(".") for pick in picks)
    assert picks == STRATEGIES[name](pool, count=count, rng=np.random.default_rng(1))


def test_a_strategy_that_repeats_itself_is_caught():
    broken = Strategy.needing()(lambda pool, count, rng: [Choice(0, "")] * count)
    with pytest.raises(ValueError, match="distinct"):
        broken(Pool(5), count=2, rng=np.random.default_rng(0))
