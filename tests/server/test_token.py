"""Getting into a study without accounts where the server cannot tell whose a connection is."""

import os
import re
import stat
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from monailabel.client import MONAILabelClient
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from nextslice.benchmark.local_server import free_port
from nextslice.dataset.state.accounts import Accounts
from nextslice.errors import UserError
from nextslice.server.auth.guard import Guard
from nextslice.server.auth.logins import Logins
from nextslice.server.auth.token import Token
from tests import needs
from tests.helpers import eventually
from tests.server.test_guard import NOBODY
from tests.servers import CHECKOUT

ADDRESS = "http://127.0.0.1:8000/"


@pytest.fixture(scope="module")
def outside(shared):
    """The address of a relay that another user runs, as a container's published port and WSL's are."""
    if os.geteuid() != 0:
        needs.missing("root, to run a relay as another user")
    port = free_port()
    relay = [needs.program("socat"), f"TCP-LISTEN:{port},bind=127.0.0.1,fork", f"TCP:127.0.0.1:{shared.port}"]
    with psutil.Popen(relay, user=NOBODY) as process:
        try:
            eventually(lambda: process.net_connections("tcp"))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def token(shared, outside):
    """Found as its user would: after a refusal, the server's output says where it is."""
    assert httpx.get(f"{outside}/info/", trust_env=False).status_code == 401
    [file] = re.findall(r"Open the address in (.*), which only you can read", shared.log.read_text())
    assert stat.S_IMODE(os.stat(file).st_mode) == 0o600
    address, token = Path(file).read_text().strip().split("?token=")
    assert address == f"{shared.client.url}/"
    return token


def test_a_browser_gets_in_by_the_address_and_then_holds_the_token_in_no_address(browser, outside, token):
    with browser.new_context() as context:
        page = context.new_page()
        requests = []
        page.on("request", lambda request: requests.append(request))
        page.goto(f"{outside}/?token={token}")
        assert page.url == f"{outside}/nextslice/"
        assert page.evaluate("fetch('status').then(reply => reply.status)") == 200
        assert token not in page.url + page.evaluate("document.cookie + document.referrer") + page.content()
        assert [each.url for each in requests[1:] if token in each.url + each.headers.get("referer", "")] == []


def test_a_browser_without_the_token_is_asked_for_it_and_keeps_its_link(browser, outside, token):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{outside}/nextslice/cases/?token=of-an-earlier-start")
        page.get_by_label("Token").fill("wrong")
        page.get_by_role("button").click()
        page.get_by_text("not this server's token").wait_for()
        page.get_by_label("Token").fill(f" {token} ")
        page.get_by_role("button").click()
        page.wait_for_url(f"{outside}/nextslice/cases/")


def test_slicers_client_takes_the_token_as_a_password_and_is_asked_only_where_it_must(shared, outside, token):
    assert not MONAILabelClient(shared.client.url).auth_enabled()
    client = MONAILabelClient(outside)
    assert client.auth_enabled()
    assert not client.auth_valid_token()
    client.update_auth(client.auth_token("anyone", token))
    assert client.auth_valid_token()
    assert client.info()["name"] == "nextslice"


def test_the_token_opens_nothing_to_another_site_and_a_wrong_one_nothing_at_all(outside, token):
    def code(given, **headers):
        headers["authorization"] = f"Bearer {given}".encode()
        return httpx.get(f"{outside}/info/", headers=headers, trust_env=False).status_code

    assert code(token) == code(token, host="scans.example.org", via="a proxy") == 200
    assert code(token, origin="http://example.org") == 403
    assert [code(wrong) for wrong in (token[:-1], token + "0", "é")] == [401] * 3


def test_no_log_holds_the_token_and_the_owners_browser_is_given_no_cookie(shared, token):
    reply = shared.http.get(f"/nextslice/?token={token}&a=b")
    assert (reply.headers["location"], dict(reply.cookies)) == ("./?a=b", {})
    for log in (shared.log, *CHECKOUT.glob("logs/*.log")):
        assert token not in log.read_text(errors="replace")


def test_the_token_needs_tls_between_machines_and_ends_with_the_first_account(tmp_path):
    """Both ends are made up inside this process; nothing is sent anywhere."""
    logins = Logins(tmp_path)

    def code(scheme):
        client = TestClient(Guard(PlainTextResponse("in"), logins), f"{scheme}://192.0.2.1", client=("192.0.2.7", 1))
        return client.get("/", headers={"authorization": f"Bearer {logins.token.text}"}).status_code

    assert (code("http"), code("https")) == (403, 200)
    Accounts(tmp_path).set("ann", "a long password")
    assert code("https") == 401


@pytest.mark.parametrize(
    ("output", "at_the_start", "is_printed"),
    [
        ("terminal", False, True),
        ("pipe", True, True),
        ("pipe", False, False),
        (0o600, True, True),
        (0o640, True, False),
    ],
)
def test_the_token_is_printed_only_where_no_other_user_reads_it(
    output, at_the_start, is_printed, tmp_path, monkeypatch
):
    if output in ("terminal", "pipe"):
        reading, writing = os.openpty() if output == "terminal" else os.pipe()
    else:
        (log := tmp_path / "log").touch()
        log.chmod(output)
        reading, writing = os.open(log, os.O_RDONLY), os.open(log, os.O_WRONLY)
    with open(reading, "rb", buffering=0) as screen, open(writing, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        token = Token()
        assert token.announce(ADDRESS, is_needed=at_the_start) == at_the_start
        token.show_to_user()
        [line] = screen.read(4096).decode().splitlines()
    assert (line == f"Open {ADDRESS}?token={token.text}") == (token.text in line) == is_printed


def test_a_token_of_the_users_own_is_never_printed_and_must_be_hard_to_guess(monkeypatch, capfd):
    monkeypatch.setenv("NEXTSLICE_TOKEN", "chosen-for-a-container\n")
    token = Token()
    assert not token.announce(ADDRESS, is_needed=True)
    assert token.matches("chosen-for-a-container")
    assert capfd.readouterr().err == ""
    for weak in ("secret", "long enough, but not for an address"):
        monkeypatch.setenv("NEXTSLICE_TOKEN", weak)
        with pytest.raises(UserError, match="NEXTSLICE_TOKEN must be at least 20"):
            Token()
