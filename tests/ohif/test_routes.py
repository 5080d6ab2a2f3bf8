"""The routes under /ohif/, without a browser."""

import re

import pytest
from fastapi import FastAPI, HTTPException
from fastapi.testclient import TestClient

from nextslice.server.auth.roles import USER
from nextslice.server.routes import answers, dashboard, pages, pictures
from nextslice.server.routes import ohif as files

BUNDLE = next(files.BUNDLED.glob("app.bundle.*.js")).name


@pytest.mark.parametrize(
    "path",
    [
        "%2e%2e/%2e%2e/ohif.py",
        "..%5c..%5cohif.py",
        files.__file__,
        "app-config.js%00",
        "x" * 5000,
        "assets",
        "index.html",
        "index.html/",
        "index.html/x/%2e%2e",
    ],
    ids=lambda path: path[-24:],
)
def test_nothing_but_the_static_files_is_served(server, path):
    assert server.http.get(f"/ohif/{path}").status_code == 404


def test_code_is_cached_and_images_are_not(server, pool):
    pool.holds()
    sample = server.http.get("/nextslice/api/sample", params={"image": pool.name})
    picture = server.http.get("/nextslice/api/slice", params={"key": sample.json()["key"], "index": 0})
    mask = server.http.get("/nextslice/api/mask", params={"image": pool.name})
    assert {(r.status_code, r.headers["cache-control"]) for r in (sample, picture, mask)} == {(200, "no-store")}
    assert "immutable" in server.http.get(f"/ohif/{BUNDLE}").headers["cache-control"]
    addon = server.http.get("/nextslice/static/ohif/config.js")
    assert "no-cache" in addon.headers["cache-control"]
    assert server.http.get(addon.url, headers={"if-none-match": addon.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("wrong", [{"index": -1}, {"index": 5}, {"channel": 1}, {"channel": -1}, {"key": "gone"}])
def test_a_slice_that_does_not_exist_is_not_found(server, pool, wrong):
    pool.holds()
    key = server.http.get("/nextslice/api/sample", params={"image": pool.name}).json()["key"]
    assert server.http.get("/nextslice/api/slice", params={"key": key, "index": 0} | wrong).status_code == 404


def test_every_route_is_behind_the_login(bench):
    def signed_out():
        raise HTTPException(401)

    app = FastAPI()
    study = bench.open().study
    for routes in (files, pages, dashboard, answers, pictures):
        app.include_router(routes.router(study))
    app.dependency_overrides[USER.dependency] = signed_out
    paths = ["", "/", "/app.bundle.css", f"/{BUNDLE}"]
    with TestClient(app, follow_redirects=False) as client:
        replies = [client.get(f"/ohif{path}") for path in paths] + [client.post("/nextslice/api/answer")]
        replies += [client.get(f"/nextslice/{path}") for path in ("", "label/", "api/slice", "static/common/api.js")]
    assert {reply.status_code for reply in replies} == {401}


def test_the_page_and_its_styles_name_no_other_host(server):
    page = server.http.get("/ohif/")
    assert page.headers["content-security-policy"].startswith("default-src 'self'")
    assert page.headers["content-security-policy"].endswith("form-action 'none'")
    assert "//" not in page.text
    assert not re.search(r"url\(['\"]?(https?:)?//", server.http.get("/ohif/app.bundle.css").text)
