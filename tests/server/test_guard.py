import http.client
import os
import socket
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import httpx
import psutil
import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from nextslice.benchmark.local_server import free_port
from nextslice.dataset.state.accounts import Accounts
from nextslice.server.auth import socket_owner
from nextslice.server.auth.guard import Guard
from nextslice.server.auth.logins import Logins
from tests import needs
from tests.helpers import eventually

NOBODY = 65534
as_root = pytest.mark.usefixtures("root")


@pytest.fixture
def root():
    if os.geteuid() != 0:
        needs.missing("root, to run a client as another user")


@pytest.mark.parametrize("peer", ["192.0.2.7", "name", "127.0.0.1"])
def test_a_peer_that_is_not_known_to_be_the_owner_is_refused(peer, tmp_path):
    """The peer is made up inside this process; nothing is sent anywhere."""
    guard = Guard(PlainTextResponse("in"), Logins(tmp_path))
    assert TestClient(guard, "http://127.0.0.1", client=(peer, 1)).get("/").status_code == 401


@pytest.mark.parametrize(
    ("address", "peer", "plain_http", "code"),
    [
        ("http://192.0.2.1", "192.0.2.7", False, 403),
        ("http://192.0.2.1", "192.0.2.7", True, 200),
        ("https://192.0.2.1", "192.0.2.7", False, 200),
        ("http://127.0.0.1", "192.0.2.7", False, 200),
        ("http://192.0.2.1", "192.0.2.1", False, 200),
    ],
    ids=["in the clear", "allowed", "TLS", "a proxy on loopback", "this machine"],
)
def test_another_machine_is_not_asked_for_a_password_in_the_clear(address, peer, plain_http, code, tmp_path):
    """Both ends are made up inside this process; nothing is sent anywhere."""
    Accounts(tmp_path).set("ann", "a long password")
    guard = Guard(PlainTextResponse("in"), Logins(tmp_path), plain_http=plain_http)
    reply = TestClient(guard, address, client=(peer, 1)).get("/auth/login", headers={"x-forwarded-proto": "https"})
    assert (reply.status_code, "--conf plain_http true" in reply.text) == (code, code == 403)


@as_root
def test_without_accounts_another_user_of_the_machine_is_refused(shared):
    def download(user):
        url = f"{shared.client.url}/datastore/image?image=phantom_01"
        words = [needs.program("curl"), "-q", "--silent", "--noproxy", "*", "--write-out", "%{http_code}", url]
        return subprocess.run(words, user=user, capture_output=True, check=True).stdout

    assert download(os.geteuid()).endswith(b"200")
    assert download(NOBODY).endswith(b'`nextslice account add`."}401')


@pytest.mark.parametrize("system", ["linux", "darwin"])
@pytest.mark.parametrize(("host", "dialled"), [("127.0.0.1",) * 2, ("::1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1")])
def test_a_connection_is_its_owners_only_while_it_is_open(system, host, dialled, monkeypatch):
    """Other systems' search through the user's processes works on Linux too."""
    monkeypatch.setattr(socket_owner, "sys", SimpleNamespace(platform=system))
    if system == sys.platform:
        monkeypatch.setattr(psutil, "pids", list)  # the kernel must answer by itself
    try:
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        client = socket.create_connection((dialled, listener.getsockname()[1]))
    except OSError:
        needs.missing("IPv6 on loopback")
    with listener, client, listener.accept()[0] as accepted:
        ends = accepted.getpeername()[:2], accepted.getsockname()[:2]
        assert socket_owner.is_own_connection(*ends)
        client.close()
        assert not socket_owner.is_own_connection(*ends)
        assert not socket_owner.is_own_connection(listener.getsockname()[:2], (host, 1))


@as_root
@pytest.mark.parametrize(("user", "code"), [(0, 200), (NOBODY, 401)])
def test_a_tunnel_counts_as_the_user_who_runs_it(shared, user, code):
    """socat stands in for sshd, which also connects to the server under the id of the user who logged in."""
    port = free_port()
    relay = [needs.program("socat"), f"TCP-LISTEN:{port},bind=127.0.0.1", f"TCP:127.0.0.1:{shared.port}"]
    with psutil.Popen(relay, user=user) as process:
        try:
            eventually(lambda: process.net_connections("tcp"))
            assert httpx.get(f"http://127.0.0.1:{port}/info/", trust_env=False).status_code == code
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"origin": "http://example.org"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "example.org"}, 401),
        ({"host": "127.0.0.1.example.org"}, 401),
        ({"x-forwarded-for": "127.0.0.1"}, 401),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"}, 403),
    ],
)
def test_other_sites_and_proxies_are_refused(shared, headers, code):
    for method, path in (("GET", "/info/"), ("POST", "/activelearning/random"), ("OPTIONS", "/datastore/label")):
        reply = shared.http.request(method, path, headers=headers)
        assert reply.status_code == code
        assert "access-control-allow-origin" not in reply.headers


def test_our_own_pages_and_links_to_them_get_in(shared):
    assert shared.http.get("/info/", headers={"origin": shared.client.url}).status_code == 200
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document", "host": f"localhost:{shared.port}"}
    assert shared.http.get("/nextslice/", headers=link).status_code == 200


@pytest.mark.parametrize(
    "call",
    [
        "POST /reload",
        "PUT /model/segmentation",
        "GET /model/segmentation",
        "PUT /session/",
        "GET /logs/",
        "POST /batch/infer/segmentation",
        "POST /infer/wsi/segmentation",
        "GET /datastore/dataset",
        "PUT /datastore/image",
        "DELETE /datastore/image?id=phantom_01",
        "DELETE /datastore/label?id=phantom_01&tag=final",
        "PUT /datastore/label/info?label=phantom_01&tag=final",
    ],
)
def test_stock_routes_that_we_do_not_need_are_gone(shared, call):
    assert shared.http.request(*call.split()).status_code in (404, 405)


def test_no_path_is_taken_from_a_request(shared):
    outside = shared.folder / "labels" / "phantom_01.nii.gz"
    for name in (str(outside), "../labels/phantom_01", str(shared.studies / "phantom_01.nii.gz")):
        assert shared.http.get("/datastore/image", params={"image": name}).status_code == 404
        assert shared.http.post("/infer/segmentation", params={"image": name}).status_code == 404
    assert shared.put("phantom_01", *shared.truth("phantom_01"), tag="../../escaped").status_code == 400
    assert shared.put("phantom_01", b"junk", name="../../escaped.nii").status_code == 400
    form = {"params": '{"result_extension": "/../../escaped.nii"}'}
    assert shared.http.post("/infer/segmentation?image=phantom_01", data=form).status_code == 400
    assert not list(shared.folder.parent.rglob("escaped*"))


def test_an_upload_past_the_limit_is_refused_unread(shared):
    with closing(http.client.HTTPConnection("127.0.0.1", shared.port, timeout=30)) as connection:
        headers = {"content-type": "multipart/form-data; boundary=x", "content-length": str(2**40)}
        connection.request("PUT", "/datastore/label?image=phantom_01", headers=headers)
        assert connection.getresponse().status == 413
