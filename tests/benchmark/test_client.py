import httpx
import pytest

from nextslice.benchmark.client import Client, ServerGoneError


def test_a_reset_connection_repeats_a_get_and_never_a_post():
    calls = []

    def reset_every_other(request):
        calls.append(request.method)
        if len(calls) % 2:
            raise httpx.ReadError("reset")
        return httpx.Response(200)

    client = Client("http://127.0.0.1")
    client.http = httpx.Client(base_url=client.url, transport=httpx.MockTransport(reset_every_other))
    assert client.call("GET", "/").status_code == 200
    with pytest.raises(ServerGoneError):
        client.call("POST", "/")
    assert calls == ["GET", "GET", "POST"]
