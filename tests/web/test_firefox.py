"""The annotator's main paths in Firefox. Playwright drives only its own build, so this uses Mozilla's Marionette."""

import gc

import numpy as np
import pytest

from nextslice.benchmark.local_server import free_port
from tests import needs
from tests.helpers import AFFINE, drawn, eventually
from tests.pool import SHAPE
from tests.web.annotator import READY, SEEN, SETTLED

marionette_driver = needs.module("marionette_driver")
ENTER = marionette_driver.keys.Keys.RETURN


class Firefox:
    def __init__(self, driver, url):
        self.driver, self.url = driver, url

    def find(self, selector):
        return eventually(lambda: self.driver.find_elements("css selector", selector), 60)[0]

    def reads(self, text):
        eventually(lambda: text in self.driver.execute_script("return document.body.innerText"), 60)

    def start(self, image, index):
        self.driver.navigate(f"{self.url}/nextslice/label/?image={image}&slice={index}")
        self.press("b")

    def pointer(self, kind="mouse"):
        return self.driver.actions.sequence("pointer", kind, {"pointerType": kind})

    def stroke(self, start, *places, kind="mouse"):
        """Through places given in CSS pixels from the slice's middle."""
        self.find(READY)
        canvas = self.find("#viewport")
        moving = self.pointer(kind).pointer_move(*start, origin=canvas).pointer_down()
        for place in places:
            moving.pointer_move(*place, origin=canvas)
        moving.pointer_up().perform()

    def click(self, selector, count=1):
        button = self.find(selector)
        self.find(SETTLED)
        mouse = self.pointer().pointer_move(0, 0, origin=button)
        for _ in range(count):
            mouse.pointer_down().pointer_up()
        mouse.perform()

    def press(self, key):
        self.find(SEEN)
        self.driver.actions.sequence("key", "keyboard").send_keys(key).perform()


@pytest.fixture(scope="module")
def firefox(server, tmp_path_factory):
    program = needs.program("firefox-esr", "firefox")
    folder = tmp_path_factory.mktemp("firefox")
    options = {"headless": True, "workspace": str(folder), "gecko_log": str(folder / "log"), "startup_timeout": 180}
    driver = marionette_driver.marionette.Marionette(bin=program, port=free_port(), **options)
    try:
        driver.start_session()
        driver.set_window_rect(width=1200, height=850)
        firefox = Firefox(driver, server.client.url)
        driver.navigate(f"{firefox.url}/nextslice/label/")
        firefox.find("dialog input").send_keys(f"fox{ENTER}")
        yield firefox
    finally:
        driver.cleanup()
        driver.instance = None  # its profile cleans up when it is collected, which fails once Python is shutting down
        gc.collect()


def test_a_stroke_survives_a_reload_and_a_double_click_sends_it_once(firefox, pool):
    pool.holds()
    firefox.start(pool.name, 2)
    firefox.stroke((-150, -100), (-50, -100))
    firefox.driver.refresh()
    firefox.click("[data-action=accept]:enabled", count=2)
    firefox.find(READY)
    firefox.reads("All answers saved")
    [version], on_screen = pool.labels()["versions"], pool.final()[::-1, ::-1, 2].T
    assert (list(version["confirmed"]), version["author"]) == (["2"], "fox")
    assert 10 < on_screen[:16, :20].sum() == on_screen.sum()


def test_a_conflict_is_shown_and_settled(firefox, pool, server):
    pool.holds()
    firefox.start(pool.name, 2)
    theirs = drawn(2, value=2, shape=SHAPE)
    server.put(pool.name, theirs, AFFINE, slices=[2])
    firefox.stroke((0, 0), (50, 0))
    firefox.press(ENTER)
    firefox.reads("Two answers for")
    assert np.array_equal(pool.final(), theirs)
    firefox.click("dialog figure + figure button")
    eventually(lambda: pool.final().max() == 1)


def test_a_finger_outlines_and_fills(firefox, pool):
    pool.holds()
    firefox.start(pool.name, 2)
    corners = [(-100, -100), (100, -100), (100, 100), (-100, 100)]
    firefox.stroke(*corners, corners[0], kind="touch")
    firefox.press("f")
    firefox.stroke((0, 0), kind="touch")
    firefox.press(ENTER)
    eventually(lambda: pool.labels()["confirmed"])
    mask = pool.final()[:, :, 2]
    assert (mask[17:23, 13:19].all(), mask[0].any()) == (True, False)
