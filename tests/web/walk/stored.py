"""Judging the server's label files against what people saw and decided."""

import zlib

import numpy as np

from nextslice.dataset.screen import stack
from tests.web.walk.planes import COVERED, flags_of, side_by_side

GLANCE_MS = 300
"""Less than the editor's own time, since the two clocks start a little apart."""


class Stored:
    def __init__(self, study, people):
        self._study = study
        self._people = {person.name: person for person in people}
        self.events = {}

    def new_events(self):
        """List them before reading the tabs' logs, so that the logs hold the decision behind each."""
        files = self._study.files
        return [files.event(path) for path in files.sidecars() if int(path.stem) not in self.events]

    def check(self, event):
        self.events[event.id] = event
        person = self._people.get(event.author)
        if person is None or event.kind not in ("answer", "sign", "restore"):
            return
        what = f"The {event.kind} {event.id} by {person.name} for {event.name}"
        decision = self._decision_behind(event, person)
        assert decision, f"{what} was not their decision."
        planes = self._study.stored_planes(event)
        for index in decision.planes.keys() & (planes if event.answer_id else event.entries).keys():
            assert self._study.is_same(decision.planes[index], planes[index]), (
                f"{what} is not what they decided.{side_by_side(decided=decision.planes[index], stored=planes[index])}"
            )
        if event.kind == "restore":
            self._check_restored(what, event, person, decision)
        elif event.kind == "sign":
            for index, plane in planes.items():
                self._check_signed(f"{what}, slice {index},", event, index, plane, person, decision)
        elif event.answer_id:
            assert event.entries.keys() == decision.planes.keys(), f"{what} has other slices than they decided on."
            for index in event.entries:
                self._check_answered(f"{what}, slice {index},", event, index, planes[index], person, decision)

    def check_each_is_stored_once(self):
        ids = [event.answer_id for event in self.events.values()]
        for person in self._people.values():
            for key in person.acknowledged:
                assert ids.count(key) == 1, f"It is stored {ids.count(key)} times: {person.decisions[key].params}"

    def _decision_behind(self, event, person):
        if event.answer_id:
            return person.decisions.get(event.answer_id)
        # A signature first stores the edits in boxes, as an answer with no id.
        return next((each for each in reversed(person.signatures) if each.params["image"] == event.name), None)

    def _box(self, event, index):
        region = event.entries[index].region
        return region and stack.box_of(event.volume, region)

    def _check_answered(self, what, event, index, plane, person, decision):
        box = self._box(event, index)
        inside = flags_of(box, plane.shape)
        before = [frame for frame in person.frames[event.name, index] if frame.start <= decision.time]
        same = [frame for frame in before if self._study.is_same(frame.plane, plane, but=~inside)]
        last = before[-1].plane if before else None
        assert same, f"{what} was never on their screen.{side_by_side(stored=plane, last_shown=last)}"
        on_screen = sum(min(frame.end, decision.time) - frame.start for frame in same)
        assert on_screen >= GLANCE_MS or any(frame.is_by_hand for frame in same), (
            f"{what} was on screen for only {on_screen:.0f} ms."
        )
        assert any(((frame.shaded != inside) | (frame.plane >= COVERED)).all() for frame in same), (
            f"{what} has the box {box}, which was not the one on screen."
        )
        earlier = [
            other.entries[index]
            for other in self.events.values()
            if other.name == event.name and other.id <= event.entries[index].base
            if index in getattr(other, "confirmed", ())
        ]
        if earlier and all(entry.region for entry in earlier) and (event.name, index) not in person.reboxed:
            assert box, f"{what} turns the label of a box into one of the whole slice."

    def _check_signed(self, what, event, index, plane, person, decision):
        before = [frame for frame in person.frames[event.name, index] if frame.start <= decision.time]
        if any(self._study.is_same(frame.plane, plane) for frame in before):
            return
        picture = side_by_side(signed=plane, last_shown=before[-1].plane if before else None)
        assert index in decision.unseen, f"{what} was neither on their screen nor listed as unseen.{picture}"
        numbers = np.zeros(256, np.uint8)
        for number, key in enumerate(event.classes, 1):
            numbers[self._study.codes[key]] = number
        is_fetched = (event.name, index, zlib.crc32(numbers[plane].tobytes())) in person.checksums
        assert is_fetched or index in decision.planes, f"{what} was not in the page.{picture}"

    def _check_restored(self, what, event, person, decision):
        index = decision.params["index"]
        source = self.events[decision.params["version"]]
        assert (event.name, index, source.id) in person.compared, f"{what} is a version that they were not shown."
        assert list(event.entries) == [index], f"{what} has other slices than the one that was shown."
        assert self._box(event, index) == self._box(source, index), f"{what} has not kept its version's box."
        stored = self._study.stored_planes(event)[index]
        assert self._study.is_same(stored, self._study.stored_planes(source)[index]), f"{what} is not that version."
