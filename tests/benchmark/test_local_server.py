import pytest

from nextslice.benchmark.client import ServerGoneError
from tests.servers import Server


def test_a_server_that_cannot_start_says_why(tmp_path):
    with (
        pytest.raises(ServerGoneError, match="Did you mean steps"),
        Server(tmp_path, {"stepz": 1}, tmp_path, fork=True),
    ):
        pass
