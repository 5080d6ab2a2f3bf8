"""Work that the server does not have yet survives whatever happens to the page, the network or the server."""

import hashlib
import json
import signal

import numpy as np

from tests.helpers import eventually
from tests.pool import SHAPE
from tests.web.annotator import Annotator

ANSWER = "**/nextslice/api/answer"
FILL_STORAGE = """() => {
    for (let size = 2 ** 22, number = 0; size >= 1; ) {
        try {
            localStorage.setItem(number++, "x".repeat(size));
        } catch {
            size /= 2;
        }
    }
}"""


def lose_reply(route):
    route.fetch()
    route.abort()


def test_work_survives_a_reload_a_closed_tab_and_a_restart(ann, page, pool, server):
    pool.holds()
    index = ann.start()
    ann.stroke((0.3, 0.3), (0.6, 0.3))
    drawn = ann.canvas(".ns-mask")
    page.reload()
    assert ann.slice == index
    assert drawn.any()
    assert np.array_equal(ann.canvas(".ns-mask"), drawn)

    other = Annotator(page.context.new_page())
    assert other.start() != index, "an open tab keeps its work"
    other.page.close()
    page.close()
    other = Annotator(page.context.new_page())
    assert other.start() == index
    server.__exit__()
    try:
        other.press("Enter")
        other.reads("Your work is kept in this browser")
        other.reads("1 answer to send")
    finally:
        server.__enter__()
    other.reads("All answers saved")
    assert other.slice != index
    assert pool.final()[:, :, index].sum() > 10


def test_an_answer_whose_reply_is_lost_is_stored_once_and_undoes_no_correction(ann, bob, page, pool):
    pool.holds()
    index = ann.start()
    ann.stroke((0.2, 0.2))
    page.route(ANSWER, lose_reply)
    ann.press("Enter")
    ann.reads("The server does not answer")
    bob.start(pool.name, index)
    bob.stroke((0.8, 0.8))
    bob.accept()
    corrected = pool.final()

    page.unroute_all(behavior="ignoreErrors")
    page.reload()
    ann.wait()
    ann.reads("All answers saved")
    assert [version["author"] for version in pool.history(index)] == ["bob", "ann"]
    assert np.array_equal(pool.final(), corrected)


def test_a_refused_answer_comes_back_with_its_mask(ann, page, pool):
    pool.holds()
    index = ann.start()
    ann.stroke((0.5, 0.5))
    page.route(ANSWER, lambda route: route.fulfill(status=400, json={"detail": "It does not fit."}), times=1)
    ann.press("Enter")
    ann.reads("Not saved. It does not fit.")
    ann.press("Escape")
    assert ann.slice == index
    ann.accept()
    assert pool.final()[:, :, index].any()


def test_the_page_recovers_from_a_bad_gateway_and_notices_a_frozen_server(ann, page, pool, server):
    pool.holds()
    page.route("**/nextslice/api/slice?*", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    page.goto("/nextslice/label/")
    ann.reads("The server answered 502")
    page.unroute_all()
    index = ann.slice

    server.process.send_signal(signal.SIGSTOP)
    try:
        ann.press("Enter")
        ann.reads("The server does not answer")
    finally:
        server.process.send_signal(signal.SIGCONT)
    page.locator("#trouble").wait_for(state="hidden")
    ann.reads("All answers saved")
    assert len(pool.history(index)) == 1


def test_an_answer_that_always_fails_is_set_aside_and_shown_even_with_the_storage_full(ann, page, pool):
    def fail_the_first(route):
        if f'"index":{broken},'.encode() in route.request.post_data_buffer:
            route.fulfill(status=500, json={"detail": "It broke."})
        else:
            route.continue_()

    pool.holds()
    broken = ann.start()
    page.evaluate(FILL_STORAGE)
    ann.stroke((0.5, 0.5))
    ann.reads("storage is full")
    page.route(ANSWER, fail_the_first)
    ann.press("Enter")
    other = ann.slice
    ann.press("Enter")
    ann.reads(f"Not saved yet: slice {broken} of {pool.name}. It broke.")
    eventually(lambda: page.wait_for_timeout(20) or pool.labels()["confirmed"] == [other])
    page.unroute_all()
    ann.click("Open it")
    assert ann.slice == broken
    ann.accept()
    assert pool.final()[:, :, broken].any()
    assert page.locator("#set-aside").is_hidden()


def test_strokes_are_offered_where_the_browsers_storage_is_another_as_on_another_port(new_page, pool, server):
    def copies():
        return server.http.get("/nextslice/api/unsent", params={"author": "dora"}).json()

    pool.holds()
    here = Annotator(new_page("dora"))
    index = here.start()
    here.stroke((0.5, 0.5))
    eventually(copies)
    here.page.close()
    assert pool.labels()["versions"] == [], "a copy is no label, and no draft"
    there = Annotator(new_page("dora"))
    there.start()
    there.reads(f"You left unsent strokes on slice {index} of {pool.name}")
    there.click("Open them")
    assert there.slice == index
    there.accept()
    assert pool.final()[:, :, index].any()
    eventually(lambda: not copies())


def test_what_release_0_2_0_left_in_the_browser_is_delivered(ann, page, pool, server):
    pool.holds()
    answered, skipped, unfinished = (server.client.next_sample("random") for _ in range(3))
    key = server.http.get("/nextslice/api/sample", params={"image": pool.name}).json()["key"]
    sample = {"name": pool.name, "key": key, "size": SHAPE, "classes": ["lésion <b>\\n", "organ"]}
    area, row = SHAPE[0] * SHAPE[1], SHAPE[0]

    def record(request, order, runs):
        return {"id": request.id, "index": request.slices[0], "order": order, "sample": sample, "runs": runs}

    records = {
        "answer 1": record(answered, 1, [2, row, 0, area - row]) | {"author": "old"},
        "answer 2": record(skipped, 2, None) | {"author": "old"},
        "answer 3": record(answered, 3, [1, 2 * row, 0, area - 2 * row]) | {"author": "old"},
        f"task {unfinished.id}": record(unfinished, 4, [0, area - row, 2, row]),
        "tab newest": 0.5,
    }
    keeper = hashlib.sha256(f"{server.folder / 'state'}\nNone".encode()).hexdigest()[:16]
    page.goto("/nextslice/status")
    stored = {f"nextslice {keeper} {name}": json.dumps(value) for name, value in records.items()}
    page.evaluate("stored => Object.assign(localStorage, stored)", stored)

    page.goto("/nextslice/")
    eventually(lambda: page.wait_for_timeout(50) or len(pool.labels()["versions"]) == 3)
    assert ann.start() == unfinished.slices[0]
    ann.accept()
    expected = np.zeros(SHAPE, np.uint8)
    expected[:, -2:, answered.slices[0]], expected[:, 0, unfinished.slices[0]] = 2, 1
    assert np.array_equal(pool.final(), expected)
    assert pool.labels()["skipped"] == list(skipped.slices)
    assert [version["author"] for version in pool.history(answered.slices[0])] == ["old", "old"]
    assert not stored.keys() & set(page.evaluate("Object.keys(localStorage)"))
