import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.helpers import Bench

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("NEXTSLICE_DATA"):
        pytest.skip("NEXTSLICE_DATA does not name the folder of real images")
    return Path(os.environ["NEXTSLICE_DATA"]).resolve(strict=True)


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    bench.close()
