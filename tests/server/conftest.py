import pytest

from nextslice.cli.demo.phantoms import write_phantoms
from tests.servers import QUICK, Server


@pytest.fixture(scope="session")
def new_server(tmp_path_factory):
    def build(studies=None, **conf):
        folder = tmp_path_factory.mktemp("server")
        write_phantoms(folder, 6)
        return Server(folder, QUICK | conf, studies)

    return build


@pytest.fixture(scope="session")
def shared(new_server):
    with new_server(auto_train=False) as server:
        yield server


@pytest.fixture(scope="session")
def trained(shared):
    for _ in range(4):
        shared.answer(shared.client.next_sample())
    assert shared.client.call("POST", "/train/segmentation?run_sync=true").json()["status"] == "DONE"
    return shared
