"""The list of cases, in Chromium."""

import re
import shutil

import pytest

from nextslice.dataset.state.accounts import Accounts
from tests.dicom_files import write_series
from tests.helpers import AFFINE, drawn, eventually
from tests.pool import SHAPE, dim_noise
from tests.web.annotator import SETTLED

PASSWORD = "a long enough password"


def hold(server, name, author):
    return server.http.post("/nextslice/api/hold-case", json={"author": author, "image": name}).json()


def test_the_list_says_who_has_a_case_and_a_reviewer_frees_it(ann, page, pool, server):
    pool.holds()
    hold(server, pool.name, "<b>bob")
    page.goto("/nextslice/cases/")
    ann.reads("With <b>bob")
    assert hold(server, pool.name, "cy")["held_by"] == "<b>bob"
    ann.click(f"Free {pool.name}")
    ann.click("Free", click_count=2)
    page.locator(".holder").wait_for(state="detached")
    assert hold(server, pool.name, "cy")["id"]


def test_an_annotator_is_offered_no_button_that_the_server_would_refuse(new_page, pool, server):
    pool.holds()
    hold(server, pool.name, "cy")
    state = server.folder / "state"
    Accounts(state).set("bob", PASSWORD, "annotator")
    try:
        page = new_page(name=None)
        page.goto("/nextslice/cases/")
        page.get_by_label("Name").fill("bob")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_text("With cy").wait_for()
        assert page.locator("nav button:visible, tbody button").all_inner_texts() == ["Log out"]
        page.goto("/nextslice/")
        page.locator("#classes tbody tr").first.wait_for()
        assert page.locator("nav button:visible, #classes button:visible").all_inner_texts() == ["Log out"]
        assert str(state) not in page.locator("body").inner_text()
    finally:
        (state / "accounts.json").unlink()


def test_a_signed_case_counts_once_also_when_it_needs_a_second_look(ann, page, pool, server):
    pool.holds()
    server.put(pool.name, drawn(1, shape=SHAPE), AFFINE, slices="all")
    page.goto("/nextslice/")
    ann.reads("No slice is left to label. Check and sign the cases")
    assert page.locator("#finish").is_visible()
    server.put(pool.name, drawn(1, shape=SHAPE), AFFINE, slices="all", sign=True)
    ann.reads("Every case is signed")
    assert page.locator("#finish").is_hidden()

    page.goto("/nextslice/cases/?state=Signed")
    ann.reads("1 of 1 case signed")
    assert page.locator("#finish").is_hidden()
    server.put(pool.name, drawn(2, shape=SHAPE), AFFINE, slices=[2], client_id="bo")
    ann.reads("1 of 1 case signed, of which 1 needs a second look")
    ann.reads("Signed, needs a second look")
    assert page.locator("#states .count").all_inner_texts() == ["1", "0", "0", "1", "1", "0"]
    assert page.locator("#states [aria-pressed=true]").inner_text().startswith("Signed")
    assert page.locator("#finish").is_visible()


def test_no_address_makes_the_list_ask_for_what_the_server_refuses(page, pool):
    pool.holds()
    for query in ("state=done&sort=up", "offset=-1&of_class=x&descending=maybe", "offset=1e9", f"search={' ' * 300}"):
        with page.expect_response("**/case-list?*") as reply:
            page.goto(f"/nextslice/cases/?{query}")
        assert reply.value.status == 200
        page.get_by_role("link", name=pool.name).wait_for()


@pytest.fixture
def series_in_folder(pool, server):
    pool.holds()
    folder = server.studies / "Site B" / "follow-up"
    folder.mkdir(parents=True)
    write_series(folder, dim_noise(), AFFINE, uid="1.21")
    eventually(lambda: server.http.get("/datastore/image/info?image=1.21").is_success)
    yield
    shutil.rmtree(folder.parent)


def test_a_series_is_found_by_its_folders_which_are_not_shown(ann, page, server, series_in_folder):
    page.goto("/nextslice/cases/")
    ann.reads("0 of 2 cases signed")
    page.get_by_label("Search by name or folder").fill("site follow-UP")
    eventually(lambda: page.locator("#cases tbody tr").count() == 1)
    assert page.locator("#cases tbody a").get_attribute("title") == "1.21"
    assert "follow-up" not in server.http.get("/nextslice/case-list").text
    assert server.http.get("/nextslice/case-list", params={"search": server.studies.name}).json()["matching"] == 0


def test_cancel_stops_a_download(ann, page, pool):
    pool.holds()
    page.route("**/export?*", lambda route: None)
    page.goto("/nextslice/cases/")
    ann.click("Download")
    page.get_by_label("Every case").check()
    page.wait_for_selector(SETTLED)
    with page.expect_request("**/export?*"):
        ann.dialog.get_by_role("button", name="Download").click()
    with page.expect_event("requestfailed", lambda request: "/export?" in request.url):
        ann.click("Cancel")
    ann.dialog.wait_for(state="detached")


def test_a_reviewer_locks_a_case_as_a_test_case_and_opens_the_report(ann, page, pool, server):
    pool.holds()
    page.goto("/nextslice/cases/")
    ann.click(f"Test case: {pool.name}")
    page.get_by_role("dialog").get_by_role("button", name="Add").click()
    page.get_by_role("button", name=re.compile("Test set ?1")).wait_for()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Report").click()
    assert "1 case was locked away" in opened.value.locator("#methods").inner_text()
    page.get_by_role("link", name=pool.name).click()
    ann.reads("This is a test case, so the model's mask is hidden")
