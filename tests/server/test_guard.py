import http.client
from contextlib import closing

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from nextslice.server.auth.guard import Guard
from nextslice.server.auth.logins import Logins


@pytest.mark.parametrize(
    ("peer", "code"), [("127.0.0.1", 200), ("::1", 200), ("::ffff:127.0.0.1", 200), ("192.0.2.7", 403), ("name", 403)]
)
def test_only_loopback_peers_get_in(peer, code, tmp_path):
    """The peer is made up inside this process; nothing is sent anywhere."""
    guard = Guard(PlainTextResponse("in"), Logins(tmp_path))
    assert TestClient(guard, "http://localhost", client=(peer, 1)).get("/").status_code == code


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://example.org"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"host": "example.org"},
        {"host": "127.0.0.1.example.org"},
        {"x-forwarded-for": "127.0.0.1"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"},
    ],
)
def test_other_sites_and_proxies_are_refused(shared, headers):
    for method, path in (("GET", "/info/"), ("POST", "/activelearning/random"), ("OPTIONS", "/datastore/label")):
        reply = shared.http.request(method, path, headers=headers)
        assert reply.status_code == 403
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
