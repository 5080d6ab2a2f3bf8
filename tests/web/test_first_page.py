"""`nextslice serve DIR` with no other flag."""

from nextslice.benchmark.local_server import LocalServer
from nextslice.cli.demo.phantoms import write_phantoms
from tests.web.annotator import Annotator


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
        page.get_by_label("Your name").fill("Ann")
        page.get_by_label("What do you want to outline").fill("organ, Organ")
        page.keyboard.press("Enter")
        ann.reads("a class is named twice")
        page.get_by_label("What do you want to outline").fill("organ, <i>lesion,")
        page.get_by_role("button", name="Label the first slice").dblclick()
        assert ann.slice >= 0
        assert page.locator("#class-list span").all_inner_texts() == ["organ", "<i>lesion"]
        assert page.locator("#author").inner_text() == "Ann"
        second_tab.wait_for_selector("#labels:disabled")
        late = server.client.http.post("/nextslice/api/first-classes", json={"author": "Bo", "labels": "liver"})
        assert late.status_code == 409
        assert server.client.http.get("/").headers["location"] == "nextslice/"

    lines = (tmp_path / "log").read_text().splitlines()
    assert len(lines) <= 12
    assert any(line.endswith(f"  Open {server.client.url}/") for line in lines)
    assert "Allow Origins" not in "".join(lines)
