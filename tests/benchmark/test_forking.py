import pytest

from nextslice.benchmark.client import ServerGoneError
from nextslice.benchmark.forking import CAN_FORK, TEMPLATE
from nextslice.benchmark.local_server import LocalServer


@pytest.mark.skipif(not CAN_FORK, reason="servers are forked only on Linux")
def test_a_forked_server_says_why_it_cannot_start_and_leaves_the_template_running(tmp_path):
    template, parents = TEMPLATE.start(), []

    def note_parent(server):
        parents.append(server.process.ppid())

    server = LocalServer(tmp_path, {"stepz": 1}, log=tmp_path / "log", fork=True, on_launch=note_parent)
    with pytest.raises(ServerGoneError, match="Did you mean steps"), server:
        pass
    assert parents == [template.pid]
    assert template.poll() is None
