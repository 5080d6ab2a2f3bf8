"""One walk: a new study, two people with two tabs each, and the checks after every step."""

import contextlib
import random
import time
from collections import Counter

from tests.web.walk.people import Person
from tests.web.walk.planes import COVERED, side_by_side
from tests.web.walk.steps import CALLS, STEPS, disturb, train
from tests.web.walk.stored import Stored
from tests.web.walk.study import Study

SECONDS_TO_CATCH_UP = 60
CROWDED_EVERY = 4


class Walk:
    """A seed fixes the study and the choices. What they lead to can differ with the timing of replies and rounds."""

    def __init__(self, browser, folder, seed):
        self.seed = seed
        self.study = Study(folder, seed, is_crowded=seed % CROWDED_EVERY == CROWDED_EVERY - 1)
        self.lines = []
        self.counts = Counter()
        """The steps that were taken, and the events that were stored, by their kind."""
        self._browser = browser

    @property
    def tabs(self):
        return [tab for person in self.people for tab in person.tabs]

    def say(self, words):
        self.lines[-1] += f" {words}"

    def run(self, steps, pause=0):
        """Raises at the first fault, with the steps that led to it as a note."""
        try:
            with self.study, contextlib.ExitStack() as browsers:
                self.people = [Person(self._browser, self.study, name) for name in ("ann", "bob")]
                for person in self.people:
                    browsers.callback(person.context.close)
                    person.open_tab("annotator")
                    person.open_tab("case", f"?case={self.study.names[0]}")
                self.stored = Stored(self.study, self.people)
                self._walk(steps, pause)
                self._finish()
            log = self.study.server.log.read_text()
            assert "Traceback" not in log, log[log.index("Traceback") :][:4000]
        except Exception as error:
            error.add_note("\n".join([f"The steps of seed {self.seed}:", *self.lines]))
            raise

    def _walk(self, steps, pause):
        turn = 0
        for number in range(steps):
            # A generator for each step, so that one step which goes otherwise does not shift all later choices.
            rng = random.Random(f"{self.seed} {number}")
            if rng.random() < 0.3:
                turn = rng.randrange(len(self.tabs))
                time.sleep(pause)
            tab = self.tabs[turn]
            tab.page.bring_to_front()
            tab.look()
            possible = [(step, weight) for step, weight, can in STEPS if can(tab)]
            [step] = rng.choices(*zip(*possible, strict=True))
            if number == steps // 10:
                step = train
            self.lines.append(f"{number:4} {tab}, {tab.state} on {tab.frame and tab.frame.place}: {step.__name__}")
            if step.__name__ in CALLS and rng.random() < 0.35:
                disturb(self, tab, rng, [rng.choice(CALLS[step.__name__])])
            step(self, tab, rng)
            self._check(tab, "rest" if rng.random() < 0.8 else None)
            self.say(f"-> {tab.state} {tab.view['notice']}")
            self.counts["steps"] += 1

    def _check(self, acting, after):
        acting.look(after)
        events = self.stored.new_events()
        for tab in self.tabs:
            if events or tab is not acting:
                tab.look()
            tab.may_edit = False
        for event in events:
            self.stored.check(event)
            self.counts[event.kind] += 1
            self.counts["boxes"] += len(getattr(event, "regions", ()))
        for person in self.people:
            assert not person.errors, f"A script failed in {person.name}'s browser: {person.errors[0]}"

    def catch_up(self, tab):
        """With a sound network, a slice without edits comes to show the server's present mask.

        An open case follows the server. The annotator keeps the mask that it has loaded, so it is loaded again.
        """
        tab.spy("mend")
        tab.look("rest")
        if tab.state == "polygon":  # no mask changes under an edit that has begun
            tab.page.keyboard.press("Escape")
            tab.look("rest")
        deadline = time.monotonic() + SECONDS_TO_CATCH_UP
        while lag := self._lag(tab):
            assert time.monotonic() < deadline, f"{tab} does not catch up. {lag}"
            if tab.kind == "annotator" and lag.startswith("It shows"):
                tab.reload()
            else:
                tab.look("poll")
            time.sleep(0.1)

    def _lag(self, tab):
        if tab.state in ("dialog", "idle") or tab.view["hidesMask"]:
            return None
        if tab.state in ("loading", "waiting") or not tab.frame:
            return f"It is {tab.state}: {tab.view}"
        if tab.view["classes"] != [each["name"] for each in self.study.classes]:
            return f"Its classes are {tab.view['classes']}."
        if tab.unsent is not None:
            return None
        # Both pages are held to the case's mask, as every page has to show the same one.
        name, index = tab.frame.place
        query = {"round": tab.view["round"]} if tab.kind == "case" else {}
        reply = self.study.get("case-mask", image=name, first=index, stop=index + 1, **query)
        [present] = self.study.planes_in(reply.content, reply.headers["x-classes-revision"])
        shown = tab.frame.plane
        if ((shown == present) | (shown >= COVERED)).all():
            return None
        return f"It shows {name} {index}.{side_by_side(shown=shown, present=present)}"

    def _finish(self):
        self.lines.append("Every tab catches up, and sends what it has.")
        deadline = time.monotonic() + SECONDS_TO_CATCH_UP
        for tab in self.tabs:
            tab.spy("mend")
        for tab in self.tabs:
            self.catch_up(tab)
            while tab.view["saving"] != "All answers saved":
                assert time.monotonic() < deadline, f"{tab} says: {tab.view['saving']}"
                time.sleep(0.5)
                tab.look("poll")
        self._check(tab, "rest")
        self.stored.check_each_is_stored_once()
        self.counts["rounds"] = self.study.server.http.get("/nextslice/status").json()["round"]
