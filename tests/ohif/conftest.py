import pytest

from tests.ohif.annotator import CLASSES, Annotator
from tests.pool import Pool
from tests.servers import QUICK, Server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ohif")
    (folder / "images").mkdir()
    conf = {"labels": ",".join(CLASSES), "auto_train": False, "strategy": "entropy", "steps": 200, "width": 8}
    with Server(folder, QUICK | conf, fork=True) as server:
        yield server


@pytest.fixture
def pool(server):
    return Pool(server)


@pytest.fixture(scope="package")
def shared_page(browser, server):
    """One page for all tests, as OHIF takes seconds to start."""
    with browser.new_context(viewport={"width": 760, "height": 600}) as context:
        yield Annotator(context.new_page(), server.client.url)


@pytest.fixture
def annotator(shared_page):
    shared_page.start_afresh()
    yield shared_page
    shared_page.page.unroute_all(behavior="ignoreErrors")
    assert not shared_page.errors
    assert {url.split("/")[2] for url in shared_page.urls if url.startswith("http")} == {shared_page.url.split("/")[2]}
