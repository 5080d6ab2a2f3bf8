import pytest

from tests.ohif.annotator import CLASSES, Annotator
from tests.pool import Pool
from tests.servers import QUICK, Server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ohif")
    (folder / "images").mkdir()
    conf = {"labels": ",".join(CLASSES), "auto_train": False, "strategy": "entropy", "steps": 200, "width": 8}
    with Server(folder, QUICK | conf) as server:
        yield server


@pytest.fixture
def pool(server):
    return Pool(server)


@pytest.fixture(scope="package")
def sitting(browser, server):
    """One page for all tests, as OHIF takes seconds to start."""
    with browser.new_page(viewport={"width": 760, "height": 600}) as page:
        yield Annotator(page, server.client.url)


@pytest.fixture
def annotator(sitting):
    sitting.start_afresh()
    yield sitting
    sitting.page.unroute_all()
    assert not sitting.errors
    assert {url.split("/")[2] for url in sitting.urls if url.startswith("http")} == {sitting.url.split("/")[2]}
