"""A study with accounts, reached directly and through a real nginx with TLS."""

import re
import shutil
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

import httpx
import numpy as np
import pytest
from starlette.responses import JSONResponse
from starlette.testclient import TestClient

from nextslice.benchmark.local_server import free_port
from nextslice.cli import main
from nextslice.dataset.state.accounts import Accounts
from nextslice.server.auth.guard import PUBLIC
from nextslice.server.auth.logins import Logins, User
from nextslice.server.private_paths import PrivatePaths
from tests import needs
from tests.helpers import eventually
from tests.servers import CHECKOUT

PASSWORD = "pässword with spaces"
NGINX = shutil.which("nginx", path="/usr/sbin:/usr/bin:/usr/local/sbin")


@pytest.fixture(scope="module")
def server(new_server):
    """The first account is made while it runs."""
    with new_server(strategy="random", auto_train=False) as server:
        server.accounts = Accounts(server.folder / "state")
        server.accounts.set("Ann", PASSWORD)
        server.http.headers.update(bearer(server, "ann", PASSWORD))
        yield server


@pytest.fixture
def stranger(server):
    with httpx.Client(base_url=server.client.url, trust_env=False, timeout=120) as client:
        yield client


def log_in(server, name, password):
    return server.http.post("/auth/token", data={"username": name, "password": password})


def bearer(server, name, password):
    return {"authorization": f"Bearer {log_in(server, name, password).raise_for_status().json()['access_token']}"}


@contextmanager
def nginx(folder, site):
    """Yields its port. `site` is what goes inside the server block."""
    if not NGINX:
        needs.missing("nginx")
    port = free_port()
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    site = site.replace("PORT", f"127.0.0.1:{port}")
    conf = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
    conf += f"http {{ access_log off; {paths} server {{ {site} }} }}"
    (folder / "nginx.conf").write_text(conf)
    with subprocess.Popen([NGINX, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            eventually((folder / "pid").exists)
            yield port
        finally:
            process.kill()


def test_every_route_but_the_logins_own_needs_a_login(server, stranger):
    paths = server.client.call("GET", "/openapi.json").json()["paths"]
    calls = {(method.upper(), re.sub(r"{.*?}", "x", path)) for path in paths for method in paths[path]}
    calls |= {
        ("GET", path) for path in ("/", "/openapi.json", "/ohif/", "/ohif/app-config.js", "/auth/../info/", "/nothing")
    }
    calls |= {("HEAD", "/datastore/image")}
    assert len(calls) > 25
    sample = server.client.next_sample()
    wrong = [{}, {"authorization": "Bearer junk"}, {"authorization": server.http.headers["authorization"][:-2]}]
    for method, path in calls - PUBLIC:
        for headers in wrong:
            reply = stranger.request(method, path, params={"image": sample.id, "label": sample.volume}, headers=headers)
            assert reply.status_code == 401, (method, path)
    assert {path for _, path in PUBLIC} == {"/auth/", "/auth/token", "/auth/login", "/auth/logout"}
    assert stranger.post("/auth/token", files={"username": bytes(10**5)}).status_code == 413


def test_logging_out_ends_that_login_for_good_and_no_other(server, stranger):
    stranger.post("/auth/login", data={"username": "ann", "password": PASSWORD})
    [(cookie, token)] = stranger.cookies.items()
    other = log_in(server, "ann", PASSWORD).json()["access_token"]
    assert stranger.get("/datastore/image?image=phantom_01").status_code == 200
    assert [stranger.post("/auth/logout").headers["location"] for _ in range(2)] == ["login"] * 2
    for headers in ({"cookie": f"{cookie}={token}"}, {"authorization": f"Bearer {token}="}):
        assert stranger.get("/datastore/image?image=phantom_01", headers=headers).status_code == 401
    restarted = Logins(server.folder / "state")
    assert (restarted.user(token), restarted.user(other).name) == (None, "ann")


@pytest.mark.parametrize("link", ["/nextslice/label/?image=a%2Fb%20%C3%BC%26c&slice=3", "/ohif?sample=1", "/ohif/"])
def test_a_link_survives_the_login(server, stranger, link):
    form = stranger.get(link, headers={"accept": "text/html"}, follow_redirects=True).url
    assert form.path == "/auth/login"
    reply = stranger.post(form, data={"username": "ann", "password": PASSWORD})
    assert urljoin(str(form), reply.headers["location"]) == server.client.url + link


@pytest.mark.parametrize("to", ["//example.org", "https://example.org", "\\example.org", "../other/", "a/?\r\nb: c"])
def test_a_login_never_leads_out_of_the_server(shared, to):
    """Without accounts the form leads straight on, by the same rule as after a password."""
    assert shared.http.get("/auth/login", params={"to": to}).headers["location"] == "../nextslice/"


def test_a_ticket_fetches_its_own_image_once(server, stranger):
    sample = server.client.call("POST", "/activelearning/random", json={"download_by_ticket": True}).json()
    for path in (f"/datastore/image?image={sample['id']}&image=phantom_01", f"/datastore/label?image={sample['id']}"):
        assert stranger.get(path).status_code == 401
    assert [stranger.get(f"/datastore/image?image={sample['id']}").status_code for _ in range(2)] == [200, 401]


def test_accounts_are_made_changed_and_removed_by_one_command(server, stranger, capsys):
    def account(action, *words):
        main(["account", action, str(server.studies), *words, "--state-dir", str(server.folder / "state")])
        return capsys.readouterr().out.split()

    first = bearer(server, " BOB", password := account("add", "bob")[-1])
    assert password not in (server.folder / "state/accounts.json").read_text()
    assert (server.folder / "state/accounts.json").stat().st_mode & 0o077 == 0
    assert account("list") == ["ann", "bob"]
    second = bearer(server, "bob", account("add", "bob", "--yes")[-1])
    assert [stranger.get("/info/", headers=each).status_code for each in (first, second)] == [401, 200]
    account("remove", "bob")
    assert stranger.get("/info/", headers=second).status_code == 401
    assert [log_in(server, "bob", "guess").status_code for _ in range(6)] == [401] * 5 + [429]


def test_the_account_is_the_author_of_labels_and_of_their_restoring(server):
    mask, affine = server.truth("phantom_02")
    first = server.put("phantom_02", mask, affine, slices="all", client_id="someone else").json()["version"]
    server.put("phantom_02", 0 * mask, affine, slices="all")
    assert np.array_equal(server.final("phantom_02", version=first), mask)
    server.client.call("POST", f"/datastore/label/restore?label=phantom_02&version={first}", json={"slices": [8]})
    assert np.array_equal(server.final("phantom_02"), mask * (np.arange(mask.shape[2]) == 8))
    versions = server.client.call("GET", "/datastore/label/info?label=phantom_02").json()["versions"][-3:]
    assert [(v["author"], v["restored_from"]) for v in versions] == [("ann", None), ("ann", None), ("ann", first)]
    assert [v["time"] for v in versions] == sorted({v["time"] for v in versions})
    assert server.http.post("/datastore/label/restore?label=phantom_03&version=1").status_code == 404


def test_slicers_login_dialog_works_from_another_machine(server, tmp_path):
    slicer = needs.module("tests.viewers.slicer_app").Slicer
    assert "401" in slicer(server.client.url, tmp_path, login=("ann", "wrong")).errors[0]
    app = slicer(server.client.url, tmp_path, login=("ann", PASSWORD), is_remote=True)
    sample = app.next_sample()
    app.widget.onSaveLabel()
    assert not app.errors
    info = server.client.call("GET", "/datastore/label/info", params={"label": sample["volume"]}).json()
    assert info["versions"][-1]["author"] == "ann"


def test_a_browser_logs_in_through_the_documented_proxy(server, browser, tmp_path):
    ref = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = [
        needs.program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        *ref,
        "-keyout",
        "key.pem",
        "-out",
        "cert.pem",
    ]
    subprocess.run(make, cwd=tmp_path, check=True, capture_output=True)
    site = re.search(r"(?s)```nginx\nserver {(.*?)\n}\n```", (CHECKOUT / "docs/access.md").read_text())[1]
    site = site.replace("443", "PORT").replace("/etc/nextslice", str(tmp_path)).replace("8000", str(server.port))
    with nginx(tmp_path, site) as port:
        url, trust = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=tmp_path / "cert.pem")
        assert httpx.get(f"{url}/info/", verify=trust, trust_env=False).status_code == 401
        page = browser.new_page(ignore_https_errors=True, bypass_csp=True)
        page.set_default_timeout(120_000)
        page.goto(f"{url}/nextslice/")
        for name, password in (('"><b>ann', "wrong"), ("ann", PASSWORD)):
            assert not page.locator("b").count()
            page.get_by_label("Name").fill(name)
            page.get_by_label("Password").fill(password)
            with page.expect_navigation():
                page.get_by_role("button").click()
        assert "Logged in as ann" in page.content()
        [cookie] = page.context.cookies()
        assert (cookie["httpOnly"], cookie["secure"]) == (True, True)
        assert page.evaluate("fetch('../activelearning/random', {method: 'POST'}).then(r => r.status)") == 200
        with page.expect_navigation():
            page.get_by_role("button", name="Log out").click()
        assert page.evaluate("fetch('../info/').then(r => r.status)") == 401


def test_a_bare_proxy_makes_no_outsider_a_loopback_peer(server, shared, tmp_path):
    for behind in (server, shared):
        (folder := tmp_path / str(behind.port)).mkdir()
        with nginx(folder, f"listen PORT; location / {{ proxy_pass {behind.client.url}; }}") as port:
            assert httpx.get(f"http://127.0.0.1:{port}/info/", trust_env=False).status_code == 401


def test_each_role_may_do_its_own_work_and_no_more(server):
    def codes(name):
        headers, write = bearer(server, name, PASSWORD), {"id": name, "author": name, "image": "phantom_05"}
        choice = {"index": 0, "base": 0, "choice": "first"}
        return [
            server.http.post("/nextslice/api/settle", json=write | choice, headers=headers).status_code,
            server.http.get("/nextslice/export?masks=signed", headers=headers).status_code,
            server.http.delete("/train/", headers=headers).status_code,
            server.http.post("/nextslice/api/reopen", json=write, headers=headers).status_code,
        ]

    server.accounts.set("bo", PASSWORD, "annotator")
    server.accounts.set("bo", PASSWORD)
    assert server.put("phantom_05", *server.truth("phantom_05"), sign=True).json()["signed"]
    assert codes("bo") == [403, 403, 403, 403]
    main(["account", "role", str(server.studies), "bo", "reviewer", "--state-dir", str(server.folder / "state")])
    assert codes("bo") == [409, 200, 403, 200]
    assert codes("ann")[2] == 200


def test_a_refusal_names_the_role_as_the_account_command_does(server):
    server.accounts.set("cy", PASSWORD, "annotator")
    reply = server.http.delete("/train/", headers=bearer(server, "cy", PASSWORD))
    assert reply.json() == {"detail": "Only an admin may do this."}


@pytest.mark.parametrize("folder", ["images", "state"])
def test_only_the_operator_is_told_the_servers_paths(server, shared, folder):
    def complaint(whose):
        away = (whose.folder / folder).rename(whose.folder / "away")
        try:
            return whose.http.get("/datastore/").json()["detail"]
        finally:
            away.rename(whose.folder / folder)

    assert f"{shared.folder / folder} has been moved" in complaint(shared)
    assert f" {folder} has been moved" in complaint(server)
    assert "/" not in complaint(server)


def test_logging_out_frees_what_that_person_held_and_nothing_else(server):
    def held_by(name):
        server.accounts.set(name, PASSWORD)
        headers = bearer(server, name, PASSWORD)
        sample = server.http.post("/activelearning/random", headers=headers).json()
        return headers, {"author": "ann", "image": sample["volume"], "index": sample["slices"][0]}

    def holder_of(wanted):
        return server.http.post("/nextslice/api/open", json=wanted).json()["held_by"]

    leaver, left = held_by("di")
    _, kept = held_by("ed")
    server.http.post("/auth/logout", headers=leaver)
    assert (holder_of(left), holder_of(kept)) == (None, "ed")


def test_paths_leave_the_servers_messages_and_stay_in_what_people_wrote():
    async def logged_in(scope, receive, send):
        await PrivatePaths(JSONResponse(reply), [Path("/srv/my data/scans")])(
            scope | {"user": User("a")}, receive, send
        )

    text = "See /srv/my data/scans/ü.nii"
    reply = {"skipped": [{"reason": text}], "comment": text}
    shown = TestClient(logged_in).get("/").json()
    assert shown == {"skipped": [{"reason": "See scans/ü.nii"}], "comment": text}
