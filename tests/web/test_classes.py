"""Changing the classes on the dashboard, while an editor is open."""

import numpy as np
import pytest

from tests.helpers import AFFINE, drawn, eventually, save
from tests.pool import SHAPE, dim_noise
from tests.servers import QUICK, Server
from tests.web.annotator import click

BROKEN_WORDS = """root => {
    const texts = document.createTreeWalker(document.querySelector(root), NodeFilter.SHOW_TEXT);
    const broken = [];
    while (texts.nextNode()) {
        for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Not the shared one, since a class cannot be taken away again."""
    folder = tmp_path_factory.mktemp("classes")
    (folder / "images").mkdir()
    with Server(folder, QUICK | {"labels": "cyst,livr,lesion", "auto_train": False}, fork=True) as own:
        yield own


def fill_in(page, opener, **fields):
    page.locator("dialog").wait_for(state="detached")  # closing it makes the page ignore clicks for a moment
    click(page, opener)
    for label, value in fields.items():
        control = page.locator("dialog label", has_text=label).locator("input, select").first
        if label in ("Into", "inside"):
            control.select_option(label=value)
        elif value is True:
            control.check()
        else:
            control.fill(value)


def press(page, verb):
    page.locator("dialog").get_by_role("button", name=verb, exact=True).click()


def submit(page, opener, verb, **fields):
    fill_in(page, opener, **fields)
    page.locator("dialog").get_by_text("signature ends").or_(page.get_by_text("signed again")).wait_for()
    press(page, verb)


def classes_of(server):
    return server.http.get("/nextslice/api/classes").json()


def change(server, **change):
    body = {"author": "bob", "revision": classes_of(server)["revision"], "change": change}
    server.client.call("POST", "/nextslice/api/classes", json=body)


def signed_cases(server):
    return server.http.get("/nextslice/case-list").json()["counts"]["signed"]


def test_an_open_editor_follows_every_change_and_loses_no_work(ann, new_page, pool, server):
    pool.holds()
    server.put(pool.name, drawn(0, value=2, shape=SHAPE), AFFINE, slices=[0])
    ann.start(pool.name, 3)
    ann.finest_brush()
    for key, x in (("1", 5.5), ("2", 15.5), ("3", 25.5)):
        ann.press(key)
        ann.stroke((x / 40, 10.5 / 32))
    ann.press("Control+z")

    dashboard = new_page()
    dashboard.goto("/nextslice/")
    submit(dashboard, "Edit livr", "Save", Name="liver", Colour="#0000ff", Value="4")
    submit(dashboard, "Merge cyst", "Merge", Into="lesion", Yes=True)
    submit(dashboard, "Add a class", "Add", Name="Liver")
    dashboard.get_by_text("There is a class called liver already").wait_for()
    click(dashboard, "Cancel")
    submit(dashboard, "Add a class", "Add", Name="<i>tumour", Value="9", inside="liver")
    dashboard.locator("#incomplete .card", has_text="Lacks <i>tumour").wait_for()
    names = ["liver", "<i>tumour", "lesion"]
    eventually(lambda: dashboard.locator("#classes tbody td:first-child").all_inner_texts() == names)

    ann.page.get_by_role("button", name="<i>tumour").wait_for()
    assert ann.page.locator("#class-list span").all_inner_texts() == names
    assert (ann.canvas(".ns-mask") == (0, 0, 255, 255)).all(axis=2).any()
    ann.press("Control+y")
    ann.click("<i>tumour")
    ann.stroke((35.5 / 40, 10.5 / 32))
    ann.accept()
    on_screen = pool.final()[::-1, ::-1, 3].T
    assert (on_screen[10, 5::10].tolist(), np.count_nonzero(on_screen)) == ([3, 4, 3, 9], 4)

    dashboard.locator("#incomplete .card a").click()
    dashboard.get_by_text("This slice has a label").wait_for()
    click(dashboard, "Accept")
    eventually(lambda: server.http.get("/nextslice/api/overview").json()["incomplete"]["count"] == 0)


def test_a_merge_asks_what_the_two_are_says_what_it_will_do_and_can_be_undone(ann, page, pool, server):
    change(server, action="add", name="spleen")
    spleen = classes_of(server)["classes"][-1]
    pool.holds()
    server.put(pool.name, drawn(0, value=spleen["value"], shape=SHAPE), AFFINE, slices="all", sign=True)
    signed = pool.name
    page.goto("/nextslice/")

    # A person who is quicker than the forecast is stopped, once.
    forecasts = []
    page.route("**/class-effect", lambda route: forecasts.append(route), times=1)
    fill_in(page, "Add a class", Name="splen")
    press(page, "Add")
    ann.reads("Nothing was changed yet")
    ann.reads("1 signed case will have to be signed again")
    assert (len(forecasts), signed_cases(server)) == (1, 1)
    press(page, "Add")
    page.get_by_role("button", name="Merge splen").wait_for()
    assert signed_cases(server) == 0

    save(server.studies / "second.nii.gz", dim_noise())
    value = classes_of(server)["classes"][-1]["value"]
    server.put("second", drawn(1, value=value, shape=SHAPE), AFFINE, slices=[1]).raise_for_status()
    fill_in(page, "Merge splen", Into="spleen")
    press(page, "Merge")
    assert page.locator("dialog input:invalid").count() == 2
    page.get_by_label("No, two structures").check()
    ann.reads("The merged class will be unknown on")
    page.get_by_label("Yes, under two names").check()
    ann.reads("Every label stands. No signature ends. 1 earlier signature will count again.")
    press(page, "Merge")
    ann.reads("Includes splen")
    assert signed_cases(server) == 1
    assert server.final("second").max() == server.final(signed).max() == spleen["value"]

    submit(page, "Undo the merge of splen", "Undo the merge")
    page.get_by_role("button", name="Merge splen").wait_for()
    assert (server.final("second").max(), server.final(signed).max()) == (value, spleen["value"])


@pytest.mark.parametrize("verb", ["Save", "Merge"])
def test_a_dialog_whose_class_was_merged_away_is_refused_however_often_it_is_pressed(ann, page, server, verb):
    gone, holder, other = (f"{name}-{verb.lower()}" for name in ("gone", "holder", "other"))
    for name in (gone, holder, other):
        change(server, action="add", name=name)
    ids = {each["name"]: each["id"] for each in classes_of(server)["classes"]}
    page.goto("/nextslice/")
    if verb == "Save":
        fill_in(page, f"Edit {gone}", Name="renamed")
    else:
        fill_in(page, f"Merge {gone}", Into=other, Yes=True)
    change(server, action="merge", id=ids[gone], into=ids[holder])
    before = classes_of(server)
    for _ in range(3):
        with page.expect_response("**/class-effect"):
            press(page, verb)
        page.get_by_role("alert").get_by_text(f"That class has been merged into {holder}").wait_for()
    assert classes_of(server) == before


def test_on_a_phone_no_word_of_the_classes_is_broken(new_page, server):
    change(server, action="add", name="hepatocellular carcinoma")
    page = new_page(viewport={"width": 360, "height": 740})
    page.goto("/nextslice/")
    page.get_by_role("button", name="Edit hepatocellular").wait_for()
    assert page.evaluate(BROKEN_WORDS, "#classes") == []
    assert page.locator("#classes").evaluate("panel => panel.scrollWidth <= panel.clientWidth")


def test_a_slice_that_loads_during_a_change_gets_the_new_classes(ann, page, pool, server):
    pool.holds()
    pictures = []
    page.route("**/api/slice?*", lambda route: pictures.append(route), times=1)
    with page.expect_response("**/api/mask?*"), page.expect_response("**/api/classes"):
        page.goto(f"/nextslice/label/?image={pool.name}&slice=0")
    change(server, action="add", name="newcomer")
    ann.reads("The classes are now")
    pictures[0].continue_()
    page.get_by_role("button", name="newcomer").wait_for()


def test_a_list_of_classes_that_comes_late_changes_no_stroke(ann, page, pool, server):
    for name in ("vein", "artery"):
        change(server, action="add", name=name)
    vein, artery = classes_of(server)["classes"][-2:]
    pool.holds()
    ann.start(pool.name, 0)
    late = []
    page.route("**/api/classes", lambda route: late.append((route, route.fetch())), times=1)
    change(server, action="merge", id=artery["id"], into=vein["id"])
    eventually(lambda: page.evaluate("true") and late)
    change(server, action="unmerge", id=artery["id"])
    change(server, action="edit", id=artery["id"], name="aorta")
    ann.press("End")  # its mask brings the newest list
    page.get_by_role("button", name="aorta").click()
    ann.press("Home")
    ann.is_in("drawing")
    ann.stroke((0.5, 0.5))
    [(route, response)] = late
    with page.expect_response("**/nextslice/status*"):
        route.fulfill(response=response)
    ann.accept()
    assert pool.final().max() == artery["value"]


def test_an_open_case_gets_a_class_back_when_its_merge_is_undone_at_once(ann, page, pool, server):
    for name in ("bone", "rib"):
        change(server, action="add", name=name)
    bone, rib = classes_of(server)["classes"][-2:]
    pool.holds()
    server.put(pool.name, drawn(0, value=rib["value"], shape=SHAPE), AFFINE, slices=[0])
    page.goto(f"/nextslice/case/?case={pool.name}&slice=0")
    ann.is_in("drawing")
    before = ann.canvas(".ns-mask")
    page.route("**/api/case?*", lambda route: route.abort())
    change(server, action="merge", id=rib["id"], into=bone["id"])
    page.locator("#class-list").get_by_text("rib").wait_for(state="detached")
    change(server, action="unmerge", id=rib["id"])
    page.locator("#class-list").get_by_text("rib").wait_for()
    page.unroute("**/api/case?*")
    eventually(lambda: np.array_equal(ann.canvas(".ns-mask"), before))
