import pytest

from tests.pool import Pool
from tests.servers import QUICK, Server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    (folder / "images").mkdir()
    with Server(
        folder, QUICK | {"labels": "organ,lésion <b>\\n", "auto_train": False, "steps": 120, "width": 8}
    ) as own:
        yield own


@pytest.fixture
def pool(server):
    return Pool(server)


@pytest.fixture
def page(browser, server):
    """With storage of its own. No script may fail, and no other host may be asked."""
    errors, hosts = [], set()
    with browser.new_context(viewport={"width": 1100, "height": 760}, base_url=server.client.url) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        yield context.new_page()
    assert not errors
    assert hosts == {server.client.url.split("/")[2]}
