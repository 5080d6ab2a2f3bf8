"""From one sample to the next, and what happens when that goes wrong."""

import json
import re

import numpy as np
import pytest

from tests.helpers import eventually
from tests.ohif.annotator import CLASSES, PATIENCE_MS, green
from tests.pool import SHAPE, dim_noise
from tests.web.annotator import OUT_OF_SIGHT, click, named

MIDDLE = (235, 270)
ANSWER = "**/nextslice/api/answer"


def test_submitting_leads_to_the_next_sample_in_the_same_page(annotator, pool):
    pool.holds()
    annotator.page.evaluate("window.notReloaded = true")
    first = annotator.next_sample()
    assert first["reason"] in annotator.panel.inner_text()
    with annotator.page.expect_response("**/api/next") as reply:
        annotator.panel.get_by_role("button", name="Submit Label").dblclick()
    second = annotator.opened(reply.value.json()["id"])
    annotator.drag(MIDDLE)
    annotator.type("Control+Enter")
    assert [version["request"] for version in pool.labels()["versions"]] == [first["id"], second["id"]]
    assert np.flatnonzero(pool.final().any(axis=(0, 1))).tolist() == second["slices"]
    assert annotator.page.evaluate("window.notReloaded")


def test_the_window_is_each_volumes_own_and_an_adjustment_carries_over(annotator, pool):
    def brightness(offset):
        pool.holds(dim_noise() + offset)
        annotator.next_sample()
        return annotator.screen()[200:340, 150:320].mean()

    assert brightness(0) == pytest.approx(128, abs=25)
    annotator.panel.get_by_label("Level").fill("100")
    adjusted = brightness(2000)
    annotator.type("r")
    assert adjusted == pytest.approx(223, abs=15)
    assert brightness(1000) == pytest.approx(128, abs=25)


def test_old_samples_leave_the_browsers_memory(annotator, pool):
    pool.holds()
    for _ in range(3):
        annotator.next_sample()
    one_sample = np.prod(SHAPE) * np.int16().nbytes
    assert 0 < annotator.page.evaluate("cornerstone.cache.getCacheSize()") <= one_sample


def test_an_answer_waits_out_a_failure_which_shows_even_with_the_panel_folded(annotator, pool):
    pool.holds()
    sample = annotator.next_sample(brush=1)
    annotator.drag(MIDDLE)
    annotator.page.locator("[data-cy=side-panel-header-right]").click()
    annotator.panel.wait_for(state="hidden")
    annotator.page.route(ANSWER, lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    annotator.type("Control+Enter")
    annotator.reads(re.compile(r"The server answered 502\. (Your work|It) is kept"))
    assert pool.labels()["versions"] == []
    annotator.page.unroute_all()
    annotator.page.locator("[data-cy=side-panel-header-right]").click()
    annotator.reads("All answers saved")
    assert np.argwhere(pool.final())[:, 2].tolist() == sample["slices"]


def test_a_sample_that_did_not_load_is_tried_again_rather_than_lost(annotator, pool):
    pool.holds()
    annotator.page.route("**/nextslice/api/mask?*", lambda route: route.abort(), times=1)
    sample = annotator.next_sample()
    annotator.press("Submit Label")
    assert [version["request"] for version in pool.labels()["versions"]] == [sample["id"]]


def test_a_slice_that_did_not_load_cannot_be_painted_until_it_has(annotator, pool):
    pool.holds()
    key = pool.server.http.get("/nextslice/api/sample", params={"image": pool.name}).json()["key"]
    held = []

    def first_only(route):
        held.append(route)
        route.continue_() if len(held) == 1 else route.abort()

    annotator.page.route(f"**/nextslice/api/slice?key={key}*", first_only)
    (requested,) = annotator.next_sample()["slices"]
    annotator.page.keyboard.press("ArrowUp" if requested else "ArrowDown")
    annotator.reads("The slice did not load")
    annotator.view.click()
    assert annotator.panel.get_by_role("button", name="Undo").is_disabled()
    annotator.page.unroute_all()
    annotator.is_on(requested - 1 if requested else 1)
    annotator.drag(MIDDLE)
    annotator.sees(green)


def test_leaving_work_asks_first_and_a_reload_keeps_it_with_the_strategy(annotator, pool):
    pool.holds()
    annotator.panel.get_by_label("Strategy").select_option("typiclust")
    sample = annotator.next_sample()
    assert sample["strategy"] == "typiclust"
    annotator.drag(MIDDLE)
    annotator.agrees = False
    annotator.questions.clear()
    annotator.press("Next Sample")
    annotator.page.reload()
    annotator.is_on(sample["slices"][0], "requested")
    assert annotator.questions == ["confirm"]
    annotator.sees(green)
    with annotator.page.expect_request("**/api/next") as following:
        annotator.press("Submit Label")
    assert following.value.post_data_json["strategy"] == "typiclust"
    assert [version["request"] for version in pool.labels()["versions"]] == [sample["id"]]
    assert pool.final().any()


def test_an_untouched_second_tab_meets_a_conflict_and_blanks_nothing(annotator, pool):
    pool.holds()
    sample = annotator.next_sample()
    with annotator.page.context.new_page() as other:
        other.set_default_timeout(PATIENCE_MS)
        other.goto(annotator.page.url)
        other.locator("#badge", has_text="requested").wait_for()
        annotator.drag(MIDDLE)
        annotator.press("Submit Label")
        click(other, "Submit Label")
        click(other, "Keep the current label")
        eventually(lambda: len(pool.history(sample["slices"][0])) == 3)
    assert pool.final().any()


def test_keys_rest_under_a_dialog_and_leave_the_strategy_alone(annotator, pool):
    pool.holds()
    sample, page = annotator.next_sample(), annotator.page
    page.locator("[aria-haspopup]").click()
    page.get_by_text("Preferences").click()
    page.get_by_text("Next, without an answer").click()
    annotator.type("n", "s", "Control+Enter")
    page.locator("[role=dialog] header svg").click()
    page.get_by_role("dialog").wait_for(state="detached")
    assert sample["id"] in page.url

    annotator.type("e")
    annotator.panel.get_by_label("Strategy").focus()
    annotator.type("b")
    assert annotator.panel.get_by_label("Strategy").input_value() == "random"
    annotator.drag(MIDDLE)
    annotator.type("Control+Enter")
    assert [version["request"] for version in pool.labels()["versions"]] == [sample["id"]]
    assert pool.final().any()


def test_a_volume_opened_by_name_is_edited_with_a_key_chosen_in_0_2_0_and_signed(annotator, pool, server):
    pool.holds()
    mask = np.zeros(SHAPE, np.uint8)
    mask[5:35, 5:28, 3] = 1
    server.put(pool.name, mask, pool.affine, slices=[3])
    chosen = [{"keys": ["q"], "label": "Eraser", "commandName": "useTool", "commandOptions": {"toolName": "Erase"}}]
    annotator.page.evaluate("keys => localStorage.setItem('hotkey-definitions', keys)", json.dumps(chosen))
    annotator.page.goto(f"{annotator.url}/ohif?case={pool.name}&slice=3")
    annotator.is_on(3, "drawn")
    annotator.type("q")
    annotator.drag(MIDDLE)
    annotator.press("Submit Label")
    assert pool.labels()["confirmed"] == [3]
    annotator.page.wait_for_selector("#section-1 figcaption:not(:empty)")
    annotator.type("Home", "Shift+A")
    annotator.drag(np.subtract(MIDDLE, 40), np.add(MIDDLE, 40))
    annotator.type("Enter", "ArrowDown", "Enter")
    annotator.reads("Suggested zone on slices 0 to")
    size = annotator.page.viewport_size
    annotator.page.set_viewport_size({"width": 1366, "height": 625})
    out_of_sight = annotator.page.evaluate(OUT_OF_SIGHT, "#classes .grid")
    heights = [annotator.panel.locator(part).bounding_box()["height"] for part in ("#class-list", "[data-action=undo]")]
    annotator.page.set_viewport_size(size)
    assert not out_of_sight
    assert min(heights) > 20
    annotator.press("Sign the case")
    click(annotator.page, "Sign")
    annotator.reads(f"Signed {pool.name}")
    annotator.page.evaluate("localStorage.removeItem('hotkey-definitions')")
    annotator.page.reload()
    assert pool.labels()["versions"][-1]["kind"] == "sign"
    assert 0 < pool.final()[:, :, 3].sum() < mask.sum()
    assert pool.final()[:, :, 0].any()


@pytest.mark.parametrize(("others", "title"), [(0, "Nothing is left to label"), (1, "are with annotators")])
def test_an_empty_queue_says_which_kind_it_is(annotator, pool, server, others, title):
    pool.holds(dim_noise((*SHAPE[:2], 1 + others)))
    for _ in range(others):
        server.client.next_sample("random")
    annotator.next_sample()
    annotator.press("Submit Label")
    annotator.reads(title)
    annotator.view.wait_for(state="detached")
    annotator.type(*"bexmc1.+=sh", "ArrowDown", "Home", "Control+z", "Control+Enter")
    assert len(pool.labels()["versions"]) == 1


def test_names_stay_text_and_every_control_is_in_sight_on_a_small_laptop(annotator, pool):
    pool.holds(name="<img src=y onerror=alert(2)> & ü #1?")
    annotator.next_sample()
    annotator.questions.clear()
    assert annotator.panel.get_by_role("heading", name=pool.name).is_visible()
    assert annotator.panel.get_by_text(CLASSES[1]).is_visible()
    assert annotator.page.locator("img").count() == 0
    assert annotator.questions == []
    size = annotator.page.viewport_size
    annotator.page.set_viewport_size({"width": 1366, "height": 650})
    out_of_sight = annotator.page.evaluate(OUT_OF_SIGHT, "#panel")
    annotator.page.set_viewport_size(size)
    assert not out_of_sight


def test_a_browser_without_webgl_is_told_so(browser, server):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(named("ann"))
        context.add_init_script("""
            const real = HTMLCanvasElement.prototype.getContext;
            HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
                return kind.includes("webgl") ? null : real.call(this, kind, ...rest);
            };
        """)
        page = context.new_page()
        page.goto(f"{server.client.url}/ohif/")
        page.get_by_text("needs WebGL 2").wait_for()
