from contextlib import ExitStack

import pytest

from tests.pool import Pool
from tests.servers import QUICK, Server
from tests.web.annotator import Annotator, named


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    (folder / "images").mkdir()
    with Server(
        folder, QUICK | {"labels": "organ,lésion <b>\\n", "auto_train": False, "steps": 120, "width": 8}, fork=True
    ) as own:
        yield own


@pytest.fixture
def pool(server):
    return Pool(server)


@pytest.fixture
def new_page(browser, server):
    """Opens a browser with storage of its own. No script may fail, and no other host may be asked."""
    errors, hosts = [], set()

    def open_page(name="ann", **options):
        options = {"viewport": {"width": 1100, "height": 760}, "base_url": server.client.url} | options
        context = contexts.enter_context(browser.new_context(**options))
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: errors.append(error.error.stack))
        context.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        if name:
            context.add_init_script(named(name))
        return context.new_page()

    with ExitStack() as contexts:
        yield open_page
    assert not errors
    assert hosts == {server.client.url.split("/")[2]}


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def ann(page):
    return Annotator(page)


@pytest.fixture
def bob(new_page):
    return Annotator(new_page("bob"))
