import inspect
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from nextslice.dataset import arrivals, pacs_cache
from tests import needs
from tests.helpers import Bench

SLOWEST = (
    "benchmark",
    "ohif",
    "web",
    "test_served",
    "test_loop",
    "test_installed",
    "shared",
    "test_rounds",
    "test_pacs",
)
QUICK_FOLDERS = ("labels", "cases", "images", "interaction", "maintenance", "state", "strategies")
QUICK_FILES = ("test_queue", "test_stopping", "test_settings", "test_structure", "test_export", "test_class_table")
SOFTWARE_WEBGL = ["--use-gl=angle", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a server or a benchmark run in one process, in order. The slowest groups start first."""
    shared = {item.path for item in items if "shared" in item.fixturenames}

    def group(item):
        folder = item.path.parent.name
        return folder if folder in ("ohif", "web", "benchmark") else "shared" if item.path in shared else item.path.stem

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
        is_light = item.path.parent.name in QUICK_FOLDERS or item.path.stem in QUICK_FILES
        if is_light and not any(word in inspect.getsource(item.function) for word in (".start()", "Server(")):
            item.add_marker(pytest.mark.quick)
    items.sort(key=lambda item: SLOWEST.index(group(item)) if group(item) in SLOWEST else len(SLOWEST))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("NEXTSLICE_DATA"):
        pytest.skip("NEXTSLICE_DATA does not name the folder of real images")
    return Path(os.environ["NEXTSLICE_DATA"]).resolve(strict=True)


@pytest.fixture(autouse=True, scope="session")
def series_are_whole_at_once():
    """Studies in this process do not wait for more files of a series. Servers do."""
    arrivals.SECONDS_TO_SETTLE = pacs_cache.SECONDS_BETWEEN_FIRST_SEARCHES = 0


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    bench.close()


@pytest.fixture(scope="session")
def browser():
    chromium = needs.program("chromium")
    with needs.module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=SOFTWARE_WEBGL)
        yield browser
        browser.close()


@pytest.fixture
def float32(monkeypatch):
    """Compute as on a CPU without bfloat16, so that a formula can be checked closely."""
    monkeypatch.setattr("nextslice.model.networks.devices.has_bfloat16", lambda device: False)
