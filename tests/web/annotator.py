"""A person at the quick annotator. Places on the slice are found by looking at the screen."""

import base64
import io

import numpy as np
import PIL.Image

READY = "html:not([data-settling]) #overlay[aria-busy=false]"
"""Matches once nothing is loading, and a click would no longer be taken for half of a double click."""
SETTLED = "html:not([data-settling])"
SEEN = "html:not([data-settling]) body:not([data-fresh]) #overlay[aria-busy=false]"
"""Matches once the mask has also been on screen for long enough to be confirmed."""
OUT_OF_SIGHT = """root => [...document.querySelector(root).querySelectorAll("button, input, select, a")]
    .filter((control) => {
        const { left, right, top, bottom, width } = control.getBoundingClientRect();
        const isThere = (y) => control.contains(document.elementFromPoint((left + right) / 2, y));
        return width && !(isThere(top + 1) && isThere(bottom - 1));
    })
    .map((control) => control.outerHTML)"""
"""A script that lists the controls which cannot be clicked without scrolling."""


def named(name):
    """A script that gives a browser the name which it would otherwise ask for. This person prefers the brush."""
    choices = """localStorage.nextslice ??= '{"tool": "brush"}'"""
    return f"if (location.host) {{ localStorage['nextslice author'] ??= {name!r}; {choices} }}"


def pixels_of(data_url):
    return np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))))


def click(page, name, **options):
    """Click a button once the page has settled."""
    button = page.get_by_role("button", name=name, exact=True)
    button.wait_for()
    page.wait_for_selector(SEEN if name in ("Accept", "Submit Label") else SETTLED)
    button.click(**options)


class Annotator:
    def __init__(self, page):
        self.page, self.dialog = page, page.locator("dialog")

    def start(self, image=None, index=0):
        self.page.goto("/nextslice/label/" + (f"?image={image}&slice={index}" if image else ""))
        return self.slice

    def wait(self):
        self.page.wait_for_selector(READY)

    @property
    def slice(self):
        """The number of the slice to label, once there is one."""
        self.page.wait_for_selector(f"{READY} #placeholder[hidden]", state="attached")
        return int(self.page.locator("#title").inner_text().partition(" · slice ")[2] or 0)

    def canvas(self, selector="#viewport canvas"):
        """The image's pixels, or with ".ns-mask" those of the mask over it."""
        self.page.evaluate("new Promise(requestAnimationFrame)")
        return pixels_of(self.page.locator(selector).first.evaluate("canvas => canvas.toDataURL()"))

    def frame(self):
        """The slice's left, top, width and height on the page."""
        rows, columns = np.nonzero(self.canvas()[..., 3] == 255)
        box = self.page.locator("#viewport").bounding_box()
        return box["x"] + columns.min(), box["y"] + rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1

    def places(self, *points):
        """Turn shares of the slice's width and height into places on the page."""
        self.wait()
        left, top, width, height = self.frame()
        return [(float(left + x * width), float(top + y * height)) for x, y in points]

    def stroke(self, *points):
        for number, place in enumerate(self.places(*points)):
            self.page.mouse.move(*place)
            if not number:
                self.page.mouse.down()
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.wait_for_selector(SEEN if "Enter" in key else READY)
            self.page.keyboard.press(key)

    def turn_to(self, index):
        """In a case, by the strip of its slices, so that no slice is seen on the way."""
        self.wait()
        strip = self.page.locator("#strip")
        count = self.page.request.get(self.page.url.replace("/case/?case=", "/api/case?image=")).json()["total_slices"]
        strip.click(position={"x": (index + 0.5) / count * strip.bounding_box()["width"], "y": 5})
        self.reads(f"Slice {index} ·")
        self.wait()

    def click(self, name, **options):
        click(self.page, name, **options)

    def finest_brush(self):
        self.page.locator("#size").fill("1")
        self.page.locator("#size").blur()

    def reads(self, text):
        self.page.get_by_text(text).first.wait_for()

    def is_in(self, state):
        self.page.wait_for_selector(f"body[data-state={state}]")

    def accept(self):
        self.press("Enter")
        self.reads("All answers saved")
