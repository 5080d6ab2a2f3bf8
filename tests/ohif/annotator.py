"""A person at the page: they see its pixels and its text, and have a mouse and a keyboard."""

import io
import re

import numpy as np
import PIL.Image
from scipy import ndimage

from tests.helpers import eventually
from tests.web.annotator import READY, SEEN, named

CLASSES = ("zone", "<img src=x onerror=alert(1)>", "atrium")
"""Not in alphabetical order, which is how the bundled panel numbers them."""
PATIENCE_MS = 120_000
FAULTS = re.compile("Content Security Policy|Error Boundary")
"""OHIF catches what is thrown, and logs it under the second name."""
TEXT_OVER_THE_IMAGE = ".viewport-wrapper .noselect, .ns-ring, #overlay { opacity: 0 }"


class Annotator:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.errors, self.urls, self.questions, self.agrees = [], [], [], True
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", lambda line: FAULTS.search(line.text) and self.errors.append(line.text))
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("dialog", self._answer)
        self.panel = page.locator("#panel")
        self.view = page.locator(".cornerstone-viewport-element")
        page.add_init_script(named("ann"))
        page.goto(f"{url}/ohif/")

    def start_afresh(self):
        self.errors.clear()
        self.questions.clear()
        self.agrees = True
        self.panel.get_by_label("Strategy").select_option("random")
        self.panel.get_by_label("Slices", exact=True).select_option("")

    def press(self, name):
        self.page.wait_for_selector(SEEN if name == "Submit Label" else READY)
        self.panel.get_by_role("button", name=name, exact=True).click()
        self.wait()

    def type(self, *keys):
        for key in keys:
            self.page.wait_for_selector(SEEN if "Enter" in key else READY)
            self.page.keyboard.press(key)
        self.wait()

    def wait(self):
        self.page.wait_for_selector(READY)

    def next_sample(self, *, brush=3):
        """Returns what the server says about the sample, with the requested slices as `slices`."""
        with self.page.expect_response("**/api/next") as reply:
            self.press("Next Sample")
        return self.opened(reply.value.json()["id"], brush=brush)

    def opened(self, request, *, brush=3):
        sample = self.page.request.get(f"{self.url}/nextslice/api/sample?image={request}").json()
        sample["slices"] = sample["requested"]
        self.is_on(sample["slices"][0])
        self.panel.get_by_role("slider").fill(str(brush))
        self.panel.get_by_role("slider").blur()
        self.type("1", "b")
        return sample

    def is_on(self, index, standing=""):
        self.page.locator("#badge", has_text=re.compile(f"^Slice {index} · {standing}")).wait_for()

    def looks_at(self, index, standing=""):
        """For long enough that it can be confirmed."""
        self.is_on(index, standing)
        self.page.wait_for_selector(SEEN)

    def scroll_off(self, index):
        """To a neighbouring slice, which is returned."""
        self.type("ArrowUp" if index else "ArrowDown")
        self.is_on(other := index - 1 if index else 1)
        return other

    @property
    def notice(self):
        return self.page.locator("#notices").inner_text()

    def reads(self, text):
        self.page.get_by_text(text).first.wait_for()

    def drag(self, *points):
        """Points are (x, y) in the viewport. The mouse jumps from each to the next."""
        self.wait()
        box, mouse = self.view.bounding_box(), self.page.mouse
        for number, (x, y) in enumerate(points):
            mouse.move(box["x"] + x, box["y"] + y)
            if number == 0:
                mouse.down()
        mouse.up()

    def screen(self):
        """The viewport's pixels, as (y, x, RGB)."""
        png = self.page.screenshot(clip=self.view.bounding_box(), style=TEXT_OVER_THE_IMAGE)
        pixels = np.array(PIL.Image.open(io.BytesIO(png)).convert("RGB"), int)
        pixels[:4] = pixels[-4:] = pixels[:, :4] = pixels[:, -4:] = 0  # the pane's border
        return pixels

    def sees(self, kind):
        """Where the screen shows `kind`, once it does."""
        return eventually(lambda: (found := kind(self.screen())).any() and [found])[0]

    def sees_no(self, kind):
        eventually(lambda: not kind(self.screen()).any())

    def _answer(self, dialog):
        self.questions.append(dialog.type)
        dialog.accept() if self.agrees else dialog.dismiss()


def white(screen):
    return screen.min(axis=-1) > 200


def green(screen):
    """The first class's colour, over any grey."""
    return screen[..., 1] - screen[..., 0] > 25


def pink(screen):
    """The second's."""
    return screen[..., 0] - screen[..., 1] > 25


def centre(region):
    y, x = ndimage.center_of_mass(region)
    return np.array([x, y]) + 0.5
