"""Changing the classes on the dashboard, while an editor is open."""

import numpy as np
import pytest

from tests.helpers import AFFINE, drawn, eventually
from tests.pool import SHAPE
from tests.servers import QUICK, Server
from tests.web.annotator import click


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Not the shared one, since a merge cannot be undone."""
    folder = tmp_path_factory.mktemp("classes")
    (folder / "images").mkdir()
    with Server(folder, QUICK | {"labels": "cyst,livr,lesion", "auto_train": False}, fork=True) as own:
        yield own


def submit(page, opener, verb, **fields):
    click(page, opener)
    for label, value in fields.items():
        control = page.locator("dialog label", has_text=label).locator("input, select").first
        control.select_option(label=value) if label in ("Into", "inside") else control.fill(value)
    page.locator("dialog").get_by_role("button", name=verb, exact=True).click()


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
    submit(dashboard, "Merge cyst", "Merge", Into="lesion")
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
