"""`nextslice serve DIR` with no other flag."""

from nextslice.benchmark.local_server import LocalServer
from nextslice.cli.demo.phantoms import write_phantoms
from nextslice.dataset.state.accounts import Accounts
from tests.helpers import drawn, noise, save
from tests.servers import Server
from tests.web.annotator import Annotator

PASSWORD = "a long enough password"


def test_a_new_study_shows_what_was_found_asks_for_classes_and_a_name_and_leads_to_a_slice(browser, tmp_path):
    write_phantoms(tmp_path / "scans", 2)
    (tmp_path / "scans" / "<b>cut.nii.gz").write_bytes(b"short")
    server = LocalServer(tmp_path / "scans", {"sam": False}, log=tmp_path / "log")
    with server, browser.new_context(base_url=server.client.url) as context:
        ann, second_tab = Annotator(page := context.new_page()), context.new_page()
        second_tab.goto("/")
        page.goto("/")
        ann.reads("2 scans in axial slices")
        ann.reads("look like masks")
        assert "<b>cut.nii.gz" in page.locator("#skipped").text_content()
        page.wait_for_function("document.querySelector('#examples img').naturalWidth")
        assert page.get_by_label("Finished masks for these 2 scans").is_checked()
        page.get_by_label("A model for many more").check()
        page.get_by_label("Your name").fill("Ann")
        page.get_by_label("What do you want to outline").fill("organ, Organ")
        page.keyboard.press("Enter")
        ann.reads("These classes cannot be used: a class is named twice.")
        page.get_by_label("What do you want to outline").fill("organ, <i>lesion,")
        page.get_by_role("button", name="Label the first slice").dblclick()
        assert ann.slice >= 0
        assert page.locator("#class-list span").all_inner_texts() == ["organ", "<i>lesion"]
        assert page.locator("#author").inner_text() == "Ann"
        second_tab.wait_for_selector("#labels:disabled")
        second_tab.get_by_label("Your name").fill("Ann")
        second_tab.get_by_role("button", name="Open the first case").click()
        second_tab.get_by_role("button", name="Sign the case").wait_for()
        late = server.client.http.post("/nextslice/api/first-classes", json={"author": "Bo", "labels": "liver"})
        assert late.status_code == 409
        assert server.client.http.get("/").headers["location"] == "nextslice/"

    lines = (tmp_path / "log").read_text().splitlines()
    assert len(lines) <= 12
    assert any(line.endswith(f"  Open {server.client.url}/") for line in lines)
    assert "Allow Origins" not in "".join(lines)


def test_until_the_classes_are_named_every_page_asks_an_admin_and_tells_others_who_can(browser, tmp_path):
    def logged_in(name, context):
        page = context.new_page()
        page.goto("/nextslice/")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        return page

    write_phantoms(tmp_path, 1)
    with (
        Server(tmp_path, {"sam": False}, fork=True) as server,
        browser.new_context(base_url=server.client.url) as hers,
        browser.new_context(base_url=server.client.url) as his,
    ):
        Accounts(tmp_path / "state").set("carol", PASSWORD, "admin")
        Accounts(tmp_path / "state").set("bob", PASSWORD, "annotator")
        bob = logged_in("bob", his)
        bob.get_by_text("Labelling starts once the classes are named").wait_for()
        assert "foreground" not in bob.locator("#classes:visible, #unnamed").inner_text()
        for path in ("cases/", "case/", "readings/", "label/?image=phantom_01&slice=3"):
            bob.goto(f"/nextslice/{path}")
            bob.get_by_text("Ask carol.").wait_for()
            assert bob.locator("form").is_hidden()

        carol = logged_in("carol", hers)
        carol.get_by_role("link", name="Name the classes").click()
        for text, cause in (("a=1, b", "give every class"), ("x" * 101, "a name has 1 to 100 characters")):
            carol.get_by_label("What do you want to outline").fill(text)
            carol.keyboard.press("Enter")
            carol.get_by_text(f"These classes cannot be used: {cause}").wait_for()
        carol.get_by_label("What do you want to outline").fill("organ")
        carol.keyboard.press("Enter")

        bob.get_by_role("button", name="Continue").click()
        assert Annotator(bob).slice == 3
        assert bob.locator("#class-list span").all_inner_texts() == ["organ"]


def test_masks_whose_values_nothing_names_are_shown_and_asked_about_before_they_are_imported(browser, tmp_path):
    save(tmp_path / "images/a.nii.gz", noise(0))
    save(tmp_path / "masks/a.nii.gz", drawn(0, 1, 2) + 5 * drawn(3, 4, 5))
    with (
        Server(tmp_path, {"sam": False, "auto_train": False, "import_labels": tmp_path / "masks"}, fork=True) as server,
        browser.new_context(base_url=server.client.url) as context,
    ):
        page = context.new_page()
        page.goto("/")
        page.get_by_label("Your name").fill("Ann")
        page.get_by_label("What do you want to outline").fill("liver, <i>spleen")
        page.keyboard.press("Enter")
        page.get_by_text("none of them is imported yet").wait_for()
        page.wait_for_function("document.querySelector('#values img').naturalWidth")
        assert server.client.http.get("/").headers["location"] == "nextslice/start/"
        assert server.client.http.get("/nextslice/status").json()["confirmed_slices"] == 0
        assert page.get_by_label("The value 5").input_value() == "<i>spleen"
        page.get_by_label("The value 1").select_option("<i>spleen")
        page.get_by_label("The value 5").select_option("liver")
        page.get_by_role("button", name="Import the masks").click()
        page.get_by_text("are imported as below").wait_for()
        page.reload()
        assert page.get_by_label("The value 5").input_value() == "liver"
        assert server.client.http.get("/nextslice/status").json()["confirmed_slices"] == 6
        assert server.client.http.get("/").headers["location"] == "nextslice/"
