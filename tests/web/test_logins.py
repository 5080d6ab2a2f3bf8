"""The pages in a study with accounts."""

import pytest

from nextslice.dataset.state.accounts import Accounts
from tests.web.annotator import Annotator, click

PASSWORD = "a long enough password"


@pytest.fixture
def accounts(pool, request):
    pool.holds()
    request.getfixturevalue("logins")


@pytest.fixture
def logins(server):
    """The shared server has two accounts for one test, and its client is logged in as a third."""
    state = server.folder / "state"
    for name in ("ann", "bob", "script"):
        Accounts(state).set(name, PASSWORD)
    token = server.http.post("/auth/token", data={"username": "script", "password": PASSWORD}).json()["access_token"]
    server.http.headers["authorization"] = f"Bearer {token}"
    yield
    del server.http.headers["authorization"]
    (state / "accounts.json").unlink()


def log_in(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.get_by_text(f"Logged in as {name}").wait_for(state="attached")


def test_a_link_survives_the_login_and_logging_out_clears_every_tab(accounts, new_page, pool):
    ann = Annotator(page := new_page(name=None))
    page.goto(f"/nextslice/label/?image={pool.name}&slice=3")
    log_in(page, "ann")
    assert ann.slice == 3
    ann.stroke((0.5, 0.5))
    tabs = [page.context.new_page() for _ in range(2)]
    for tab in tabs:
        tab.goto("/nextslice/")
    click(tabs[0], "Log out")
    for tab in (page, *tabs):
        tab.get_by_label("Password").wait_for()
        assert not tab.locator("canvas, img").count()

    log_in(page, "ann")
    assert ann.slice == 3
    ann.accept()
    assert pool.final()[:, :, 3].any()


def test_strokes_from_before_the_first_account_are_offered_after_the_login(ann, page, pool, request):
    pool.holds()
    index = ann.start()
    ann.stroke((0.5, 0.5))
    request.getfixturevalue("logins")
    log_in(page, "bob")
    ann.reads("before there were accounts")
    assert ann.slice == index
    assert pool.history(index) == []
    ann.accept()
    assert pool.final()[:, :, index].any()


def test_work_waits_for_its_author_when_someone_else_logs_in(accounts, new_page, pool):
    ann = Annotator(page := new_page(name=None))
    page.goto("/nextslice/label/")
    log_in(page, "ann")
    index = ann.slice
    ann.stroke((0.5, 0.5))
    page.route("**/auth/token/valid", lambda route: route.abort())  # her page does not learn of his login in time
    other = page.context.new_page()
    other.goto("/auth/login")
    log_in(other, "bob")
    with page.expect_response("**/api/answer") as reply:
        ann.press("Enter")
    assert reply.value.status == 403
    page.unroute_all()
    ann.reads("Logged in as bob")
    ann.wait()
    assert pool.history(index) == []

    ann.click("Log out")
    log_in(page, "ann")
    ann.wait()
    ann.reads("All answers saved")
    assert [version["author"] for version in pool.history(index)] == ["ann"]
