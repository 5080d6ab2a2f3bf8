"""From one sample to the next, and what happens when that goes wrong."""

import numpy as np
import pytest

from tests.helpers import eventually
from tests.ohif.annotator import CLASSES, PATIENCE_MS, green
from tests.pool import SHAPE, dim_noise

MIDDLE = (235, 270)
SUBMIT = "**/datastore/label?*"
FAILURES = {
    "does not answer": lambda route: route.abort(),
    "not signed in": lambda route: route.fulfill(status=401, json={"detail": "Not authenticated"}),
    "sign in there": lambda route: route.fulfill(status=303, headers={"location": "/nextslice/status"}),
    "The server answered 502": lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"),
    "There is no request or image": lambda route: route.continue_(url=f"{route.request.url}-unknown"),
}


def test_submitting_leads_to_the_next_sample_in_the_same_page(annotator, pool):
    pool.holds()
    annotator.page.evaluate("window.notReloaded = true")
    first = annotator.next_sample()
    assert first["reason"] in annotator.panel.inner_text()
    with annotator.page.expect_response("**/activelearning/random") as reply:
        annotator.type("Control+Enter")
    second = reply.value.json()
    annotator.is_on(second["slices"][0], "requested")
    assert f"Confirmed slice {first['slices'][0]}." in annotator.notice
    annotator.drag(MIDDLE)
    annotator.type("Control+Enter")
    assert [version["request"] for version in pool.labels()["versions"]] == [first["id"], second["id"]]
    assert np.flatnonzero(pool.final().any(axis=(0, 1))).tolist() == second["slices"]
    assert annotator.page.evaluate("window.notReloaded")


def test_the_window_is_each_volumes_own_unless_it_is_kept(annotator, pool):
    def brightness(offset):
        pool.holds(dim_noise() + offset)
        annotator.next_sample()
        return annotator.screen()[200:340, 150:320].mean()

    assert brightness(0) == pytest.approx(128, abs=25)
    assert brightness(1000) == pytest.approx(128, abs=25)
    annotator.panel.get_by_label("Keep the window level").check()
    kept = brightness(2000)
    annotator.panel.get_by_label("Keep the window level").uncheck()
    assert kept > 250


def test_old_samples_leave_the_browsers_memory(annotator, pool):
    pool.holds()
    for _ in range(3):
        annotator.next_sample()
    one_sample = np.prod(SHAPE) * np.int16().nbytes
    assert 0 < annotator.page.evaluate("cornerstone.cache.getCacheSize()") <= one_sample


def test_a_failed_submit_says_why_and_keeps_the_work(annotator, pool):
    pool.holds()
    sample = annotator.next_sample(brush=1)
    annotator.drag(MIDDLE)
    for cause, failure in FAILURES.items():
        annotator.page.route(SUBMIT, failure, times=1)
        annotator.press("Submit Label")
        assert annotator.notice.startswith("Not saved")
        assert cause in annotator.notice
    annotator.sees(green)
    assert pool.labels()["versions"] == []
    annotator.press("Submit Label")
    assert np.argwhere(pool.final())[:, 2].tolist() == sample["slices"]


def test_a_folded_panel_opens_to_say_that_a_submit_failed(annotator, pool):
    pool.holds()
    annotator.next_sample()
    annotator.page.locator("[data-cy=side-panel-header-right]").click()
    annotator.panel.wait_for(state="detached")
    annotator.page.route(SUBMIT, lambda route: route.abort())
    annotator.type("Control+Enter")
    assert annotator.notice.startswith("Not saved")


def test_a_sample_that_did_not_load_is_tried_again_rather_than_lost(annotator, pool):
    pool.holds()
    annotator.page.route("**/nextslice/api/mask?*", lambda route: route.abort(), times=1)
    with annotator.page.expect_response("**/activelearning/*") as reply:
        annotator.press("Next Sample")
    assert "The sample did not open" in annotator.notice
    assert annotator.panel.get_by_role("button", name="Submit Label").count() == 0
    annotator.press("Next Sample")
    annotator.press("Submit Label")
    assert [version["request"] for version in pool.labels()["versions"]] == [reply.value.json()["id"]]


def test_a_slice_that_did_not_load_cannot_be_painted(annotator, pool):
    pool.holds()
    key = pool.server.http.get("/nextslice/api/sample", params={"image": pool.name}).json()["key"]
    held = []

    def first_only(route):
        held.append(route)
        route.continue_() if len(held) == 1 else route.abort()

    annotator.page.route(f"**/nextslice/api/slice?key={key}*", first_only)
    (requested,) = annotator.next_sample()["slices"]
    annotator.type("ArrowUp" if requested else "ArrowDown")
    annotator.panel.get_by_text("The slice did not load").wait_for()
    annotator.drag(MIDDLE)
    assert annotator.panel.get_by_role("button", name="Undo").is_disabled()
    annotator.press(f"Slice {requested}")
    annotator.is_on(requested)
    annotator.drag(MIDDLE)
    annotator.page.unroute_all()
    annotator.press("Submit Label")
    assert (pool.labels()["confirmed"], pool.labels()["drafts"], pool.final().max()) == ([requested], [], 1)


def test_leaving_unsaved_work_asks_first(annotator, pool):
    pool.holds()
    sample = annotator.next_sample()
    annotator.drag(MIDDLE)
    annotator.agrees = False
    annotator.questions.clear()
    annotator.press("Next Sample")
    annotator.page.evaluate("setTimeout(() => location.reload())")
    eventually(lambda: annotator.page.evaluate("true") and len(annotator.questions) == 2)
    assert annotator.questions == ["confirm", "beforeunload"]
    assert sample["id"] in annotator.page.url
    annotator.sees(green)

    annotator.press("Undo")
    assert annotator.next_sample()["id"] != sample["id"]
    assert len(annotator.questions) == 2


def test_a_reload_keeps_the_strategy_and_the_sample(annotator, pool):
    pool.holds()
    annotator.panel.get_by_label("Strategy").select_option("typiclust")
    sample = annotator.next_sample()
    assert sample["strategy_used"] == "typiclust"
    annotator.page.reload()
    annotator.is_on(sample["slices"][0], "requested")
    with annotator.page.expect_request("**/activelearning/typiclust"):
        annotator.press("Submit Label")
    assert [version["request"] for version in pool.labels()["versions"]] == [sample["id"]]


def test_a_volume_opened_by_name_confirms_what_is_edited(annotator, pool, server):
    pool.holds()
    mask = np.zeros(SHAPE, np.uint8)
    mask[5:35, 5:28, 3] = 1
    server.put(pool.name, mask, pool.affine, slices=[3])
    annotator.page.goto(f"{annotator.url}/ohif?image={pool.name}")
    annotator.is_on(3, "confirmed")
    annotator.press("Submit Label")
    assert "Nothing to submit" in annotator.notice
    annotator.press("Eraser")
    annotator.drag(MIDDLE)
    annotator.press("Submit Label")
    assert pool.labels()["confirmed"] == [3]
    assert 0 < pool.final().sum() < mask.sum()


@pytest.mark.parametrize(("others", "title"), [(0, "All done"), (1, "All handed out")])
def test_an_empty_queue_says_which_kind_it_is(annotator, pool, server, others, title):
    pool.holds(dim_noise((*SHAPE[:2], 1 + others)))
    for _ in range(others):
        server.client.next_sample("random")
    annotator.next_sample()
    annotator.press("Submit Label")
    assert annotator.notice.startswith(title)
    assert f"Saved {pool.name}" in annotator.notice
    annotator.view.wait_for(state="detached")
    annotator.type(*"bexmc1.+=", "ArrowDown", "Home", "Control+z", "Control+Enter")
    assert annotator.notice.startswith(title)


def test_names_stay_text(annotator, pool):
    pool.holds(name="<img src=y onerror=alert(2)> & ü #1?")
    annotator.next_sample()
    annotator.questions.clear()
    annotator.press("Submit Label")
    assert pool.name in annotator.notice
    assert annotator.panel.get_by_role("heading", name=pool.name).is_visible()
    assert annotator.panel.get_by_text(CLASSES[1]).is_visible()
    assert annotator.page.locator("img").count() == 0
    assert annotator.questions == []


def test_a_browser_without_webgl_is_told_so(browser, server):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script("""
            const real = HTMLCanvasElement.prototype.getContext;
            HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
                return kind.includes("webgl") ? null : real.call(this, kind, ...rest);
            };
        """)
        page = context.new_page()
        page.goto(f"{server.client.url}/ohif/")
        assert "needs WebGL 2" in page.locator(".ns-notice").inner_text()
