"""A person with their tabs, and the record of what each tab has fetched, drawn, kept and sent."""

import json
import zlib
from base64 import b64decode
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nextslice.images.masks.runs import from_runs
from tests.web.annotator import named
from tests.web.walk.planes import COVERED, Frame, side_by_side
from tests.web.walk.study import COLOURS

RGB = [list(bytes.fromhex(colour[1:])) for colour in COLOURS]
SPY = f"if (location.host) {{ const COLOURS = {RGB};\n{(Path(__file__).parent / 'spy.js').read_text()} }}"
BRUSH = 3
PREFERENCES = f"if (location.host) localStorage.nextslice ??= '{json.dumps({'tool': 'brush', 'size': BRUSH})}'"
PATHS = {"annotator": "/nextslice/label/", "case": "/nextslice/case/"}


@dataclass
class Decision:
    """An answer, a restore or a signature, as it stood when the person made it."""

    time: float
    params: dict
    planes: dict
    unseen: tuple = ()
    """The slices that the dialog for a signature has warned of."""


class Person:
    """A browser with storage of its own."""

    def __init__(self, browser, study, name):
        self.name = name
        self.study = study
        self.errors = []
        self.context = browser.new_context(viewport={"width": 900, "height": 640}, base_url=study.server.client.url)
        self.context.set_default_timeout(60_000)
        self.context.on("weberror", lambda error: self.errors.append(error.error.stack))
        for script in (PREFERENCES, named(name), SPY):
            self.context.add_init_script(script)
        self.tabs = []
        self.frames = defaultdict(list)
        """By place, which is a volume's name and a slice: every mask that any of the tabs has drawn."""
        self.decisions = {}
        self.acknowledged = set()
        """The ids of the decisions that the server has said it has stored."""
        self.checksums = set()
        """The place and checksum of each slice, of every case that a page has fetched."""
        self.compared = set()
        """The place and version of each mask that was fetched for the history's dialog."""
        self.reboxed = set()
        """The places on which this person has used the Region tool."""

    @property
    def signatures(self):
        return [each for each in self.decisions.values() if "hashes" in each.params]

    def open_tab(self, kind, query=""):
        tab = Tab(self, self.context.new_page(), kind)
        tab.load(kind, query)
        return tab


class Tab:
    def __init__(self, person, page, kind):
        self.person = person
        self.study = person.study
        self.page = page
        self.kind = kind
        self.view = None
        """How the page stood at the last look. spy.js lists its fields."""
        self.frame = None
        self.served = defaultdict(list)
        """The masks that the page has fetched, with their checksums, by the id that it asked with and the slice."""
        self.may_edit = False
        """Whether the step under way is one that may change or drop unsent edits."""
        self.agrees = True
        """The answer to "Throw away your changes?"."""
        page.on("dialog", self._answer)
        person.tabs.append(self)

    def __str__(self):
        return f"{self.person.name}'s tab {self.person.tabs.index(self)} ({self.kind})"

    @property
    def state(self):
        return self.view["state"]

    @property
    def unsent(self):
        """The slice on screen as the browser's storage has it, if it holds edits."""
        if self.frame and self.view["work"]:
            return self._planes_in(self.view["work"]).get(self.frame.place)
        return None

    def _answer(self, dialog):
        if not self.agrees:
            return dialog.dismiss()
        self.may_edit = True
        return dialog.accept()

    def load(self, kind, query=""):
        self._end_page()
        self.kind = kind
        self.page.goto(PATHS[kind] + query)
        self.look("rest")

    def reload(self):
        self._end_page()
        self.page.reload()
        self.look("rest")

    def close(self):
        self._end_page()
        self.person.tabs.remove(self)
        self.page.goto("about:blank")  # unlike `close`, it lets the page say goodbye
        self.page.close()

    def _end_page(self):
        if self.view:
            self.look("freeze")
            self._end_frame(self.view["time"])
            self.served.clear()
            self.view = None

    def spy(self, name, argument=None):
        return self.page.evaluate(f"argument => spy.{name}(argument)", argument)

    def look(self, after=None):
        """Read the spy's log, and judge the page. `after` names one of the spy's functions to wait for first."""
        is_edit_under_way = self.view and self.state in ("waiting", "loading", "gesture", "polygon")
        taken = json.loads(self.spy("take", after))
        self.view = taken["view"]
        for entry in taken["log"]:
            getattr(self, f"_note_{entry['kind']}")(entry)
        if not (self.may_edit or is_edit_under_way):
            self._check_nothing_is_dropped([entry for entry in taken["log"] if entry["kind"] == "storage"])
        if self.frame:
            self._check_screen()

    # Keeping the record

    def _end_frame(self, time):
        if self.frame:
            self.frame.end = time
        self.frame = None

    def _note_frame(self, entry):
        self._end_frame(entry["time"])
        if not entry["mask"]:
            return
        arrays = {name: np.frombuffer(b64decode(text), np.uint8) for name, text in entry["mask"].items()}
        place = self.study.place_of(arrays["shades"])
        shape = self.study.shape
        self.frame = Frame(place, arrays["pixels"].reshape(shape), arrays["shaded"].reshape(shape) > 0, entry["time"])
        self.person.frames[place].append(self.frame)

    def _note_storage(self, entry):
        record = entry["after"]
        if record and entry["isWrite"]:
            planes = {index: plane for (_, index), plane in self._planes_in(record).items()}
            self.person.decisions[record["id"]] = Decision(entry["time"], record, planes)

    def _note_signature(self, entry):
        params = entry["params"]
        indices = [each["index"] for each in params["slices"]]
        planes = dict(zip(indices, self.study.planes_of(b64decode(entry["pixels"]), params["classes"]), strict=True))
        self.person.decisions.setdefault(params["id"], Decision(entry["time"], params, planes, entry["unseen"]))

    def _note_reply(self, entry):
        route = entry["route"]
        query = entry["query"]
        assert entry["status"] < 500, f"{route} was answered with {entry['status']}."
        if entry["status"] != 200:
            return
        if route in ("answer", "restore", "sign"):
            self.person.acknowledged.add(entry["params"]["id"])
        elif route in ("mask", "case-mask"):
            planes = self.study.planes_in(b64decode(entry["bytes"]), entry["revision"])
            numbers = np.frombuffer(b64decode(entry["bytes"]), np.uint8).reshape(planes.shape)
            for index, (plane, own) in enumerate(zip(planes, numbers, strict=True), int(query["first"])):
                self.served[query["image"], index].append((plane, zlib.crc32(own)))
        elif route == "case":
            self.person.checksums |= {(query["image"], *each) for each in enumerate(entry["hashes"])}
        elif route == "version":
            self.person.compared.add((query["image"], int(query["index"]), int(query["version"])))

    def _planes_in(self, record):
        """The slices of a record in the browser's storage, by place."""
        planes = {}
        for each in record.get("slices", ()):
            pixels = from_runs(each["runs"], self.study.shape).tobytes()
            [planes[record["name"], each["index"]]] = self.study.planes_of(pixels, [c["id"] for c in record["classes"]])
        return planes

    # Judging the page

    def _check_screen(self):
        """The canvas shows the unsent edits. A slice that has none shows a mask that the server sent for it.

        In a case at rest, that is the one which the server last gave as the present one.
        """
        if self.state == "gesture" or self.frame.place[0] != self.view["name"]:
            return
        shown = self.frame.plane
        assert self.state in ("polygon", "waiting", "dialog") or not (shown == COVERED).any(), (
            f"{self} shows a colour that is no class's.{side_by_side(shown=shown)}"
        )
        unsent = self.unsent
        index = self.frame.place[1]
        fetched = self.served[self.view["image"], index]
        if unsent is None and self.view["hashes"] and self.state in ("drawing", "viewing", "conflict"):
            served = [plane for plane, checksum in fetched if checksum == self.view["hashes"][index]]
        else:
            served = [plane for plane, _ in fetched]
        assert served, f"{self} shows a mask for {self.frame.place}, and has not fetched the present one."
        assert any(self.study.is_same(shown, plane) for plane in (served if unsent is None else [unsent])), (
            f"{self} shows neither the server's mask for {self.frame.place} nor the edits to it."
            + side_by_side(shown=shown, served=served[-1], unsent=unsent)
        )

    def _check_nothing_is_dropped(self, changes):
        """Edits leave the browser's storage only for another record, or once the server has them."""
        kept = [item for change in changes if change["after"] for item in self._planes_in(change["after"]).items()]
        for decision in self.person.signatures:
            if decision.params["id"] in self.person.acknowledged:
                kept += [((decision.params["image"], index), plane) for index, plane in decision.planes.items()]
        for record in [change["before"] for change in changes if change["before"]]:
            if record["id"] in self.person.acknowledged:
                continue
            for each, (place, plane) in zip(record.get("slices", ()), self._planes_in(record).items(), strict=True):
                is_kept = any(at == place and self.study.is_same(plane, other) for at, other in kept)
                as_saved = from_runs(each["runs"], self.study.shape)
                checksums = {(*place, zlib.crc32(one.tobytes())) for one in (as_saved, self.study.numbered(plane))}
                assert is_kept or checksums & self.person.checksums, (
                    f"{self} has dropped its edits to {place}.{side_by_side(dropped=plane)}"
                )
