"""Two people with two tabs each, a script, and a class list that changes, against a model that fits on a page.

No confirmed pixel changes unless someone who was shown it changed it, or a script said so outright.
"""

import itertools
import shutil
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from nextslice.errors import ConflictError
from nextslice.labels.assignments import Assignment, Holder
from nextslice.labels.class_changes import AddClass, EditClass, MergeClass
from nextslice.labels.service import Sender
from nextslice.offline.maintenance.check import check
from nextslice.offline.maintenance.rebuild import rebuild
from tests.helpers import Bench

SHAPE, LEASE = (6, 5, 3), 3600
SLICES = st.integers(0, SHAPE[2] - 1)
TABS = st.sampled_from(list(itertools.product(["ann", "bo"], [1, 2])))


@dataclass
class Tab:
    """What a page, or a viewer, has on its screen."""

    request: str
    index: int
    base: int
    classes: tuple
    shown_change: int
    is_viewer: bool
    last_answer: str | None = None


class Annotators(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = time.time()
        self.clock = patch("time.time", lambda: self.now)
        self.clock.start()
        self.bench = Bench(Path(tempfile.mkdtemp())).add("a", shape=SHAPE)
        self.restart(rebuilt=False)
        self.numbers, self.tabs, self.leases, self.sent, self.skipped = itertools.count(1), {}, {}, [], set()
        self.current, self.changes = {}, dict.fromkeys(range(SHAPE[2]), 0)
        """Each slice's pixels of `organ`, and how often they have changed."""
        self.stored = {}
        """Every version's slice and pixels, whether it won or not."""

    @property
    def study(self):
        return self.bench.study

    def teardown(self):
        self.clock.stop()
        problems = check(self.bench.state).problems
        self.bench.close()
        shutil.rmtree(self.bench.folder)
        assert problems == []

    def drawing(self):
        """One that no earlier one equals."""
        return np.unpackbits(np.array([next(self.numbers)], ">u4").view(np.uint8))[2:].reshape(SHAPE[:2])

    def upload(self, image_id, index, plane, **options):
        mask = np.zeros(SHAPE, np.uint8)
        mask[:, :, index] = plane
        return self.bench.submit(image_id, mask, names=["organ"], **options).event

    def confirm(self, index, plane):
        self.changes[index] += not np.array_equal(self.current.get(index), plane)
        self.current[index] = plane
        self.skipped.discard(index)

    def show(self, tab, request, is_viewer):
        [index], ref = request.slices, self.study.images.find(request.id)
        shown = self.study.masks.of_volume(ref) if is_viewer else self.study.masks.of_slices(ref, index, index + 1)
        self.tabs[tab] = Tab(request.id, index, shown.version, shown.classes.ids, self.changes[index], is_viewer)

    @rule(tab=TABS, is_viewer=st.booleans())
    def ask(self, tab, is_viewer):
        leased = {index for index, ends in self.leases.values() if ends > self.now}
        free = set(self.changes) - self.current.keys() - self.skipped - leased
        answer = self.bench.ask(holder=tab[0])
        if isinstance(answer, Assignment):
            assert answer.slices[0] in (self.current.keys() - leased if answer.strategy == "revisit" else free)
            self.leases[answer.id] = (answer.slices[0], answer.expires)
            self.show(tab, answer, is_viewer)
        else:
            assert not free
            assert (answer is None) == (self.current.keys() | self.skipped == set(self.changes))

    @rule(tab=TABS, index=SLICES, is_viewer=st.booleans())
    def open_a_slice(self, tab, index, is_viewer):
        request = self.study.assignments.open_slice(self.study.images.find("a"), index, Holder(tab[0]))
        self.leases[request.id] = (index, request.expires)
        self.show(tab, request, is_viewer)

    @precondition(lambda self: any(not tab.is_viewer for tab in self.tabs.values()))
    @rule(data=st.data(), tab=TABS)
    def duplicate_a_tab(self, data, tab):
        other = data.draw(st.sampled_from([each for each in self.tabs.values() if not each.is_viewer]))
        self.show(tab, self.study.images.find(other.request).assignment, is_viewer=False)

    @precondition(lambda self: self.tabs)
    @rule(data=st.data())
    def answer_from_a_fresh_or_stale_screen(self, data):
        (author, _), tab = data.draw(st.sampled_from(sorted(self.tabs.items(), key=lambda item: item[0])))
        plane, answer_id = self.drawing(), f"answer {len(self.sent)}"
        request, index, about = tab.request, tab.index, {"author": author, "answer_id": answer_id}
        if tab.is_viewer:

            def send():
                return self.study.labels.saved(
                    self.upload(request, index, plane, **about), self.bench.store.find(request)
                )

        else:
            about |= {"base": tab.base, "follows": tab.last_answer, "classes": tab.classes}
            send = lambda: self.bench.answer(request, index, plane, **about)  # noqa: E731
        saved, tab.last_answer = send(), answer_id
        self.sent.append((send, saved))
        self.stored[saved.version] = (index, plane)
        has_seen_it = tab.shown_change == self.changes[index]
        assert (saved.confirmed, saved.flagged) == (([index], []) if has_seen_it else ([], [index]))
        if has_seen_it:
            self.confirm(index, plane)
            tab.shown_change = self.changes[index]

    @precondition(lambda self: self.sent)
    @rule(data=st.data())
    def send_again_after_a_lost_reply(self, data):
        send, saved = data.draw(st.sampled_from(self.sent))
        assert send() == saved

    @rule(index=SLICES)
    def a_script_says_so_outright(self, index):
        plane = self.drawing()
        self.stored[self.upload("a", index, plane, slices=[index]).id] = (index, plane)
        self.confirm(index, plane)

    @precondition(lambda self: self.stored)
    @rule(data=st.data())
    def look_at_the_history_and_restore(self, data):
        version, ref = data.draw(st.sampled_from(sorted(self.stored))), self.study.images.find("a")
        index, plane = self.stored[version]
        if not np.array_equal(plane, self.current[index]):
            saved = self.study.labels.restore(
                ref, version, Sender("restorer"), base=self.study.labels.slice_versions(ref, index).base
            )
            self.stored[saved.version] = (index, plane)
            self.confirm(index, plane)

    @rule(index=SLICES)
    def skip(self, index):
        with pytest.raises(ConflictError) if index in self.current else nullcontext():
            self.study.labels.skip(self.study.images.find("a"), index, Sender("skipper"))
            self.skipped.add(index)

    @rule(kind=st.sampled_from(["add", "rename", "renumber", "merge"]))
    def change_the_classes(self, kind):
        number, last = next(self.numbers), self.study.classes.current.ids[-1]
        changes = {
            "add": AddClass(name=f"class {number}"),
            "rename": EditClass(id="organ", name=f"organ {number}"),
            "renumber": EditClass(id="organ", value=100 + number),
            "merge": MergeClass(id=last, into="organ"),
        }
        if kind != "merge" or last != "organ":
            self.study.classes.change(changes[kind], author="admin")

    @precondition(lambda self: self.tabs)
    @rule(data=st.data())
    def draw_and_so_renew_a_lease(self, data):
        tab = data.draw(st.sampled_from(list(self.tabs.values())))
        ref = self.study.images.find(tab.request)
        renewal = self.study.assignments.renew(ref, Holder(ref.assignment.holder))
        if not renewal.held_by:
            self.leases[tab.request] = (tab.index, self.now + renewal.lease_seconds)

    @rule(seconds=st.sampled_from([200, LEASE + 1]))
    def wait(self, seconds):
        self.now += seconds

    @rule(rebuilt=st.booleans())
    def restart(self, rebuilt):
        self.bench.close()
        if rebuilt and self.stored:
            rebuild(self.bench.state)
        self.bench.open(labels="organ", strategy="random", auto_train=False)

    @invariant()
    def the_labels_are_the_models_and_every_answer_can_be_seen(self):
        expected, labels, ref = np.zeros(SHAPE, np.uint8), self.bench.labels("a"), self.study.images.find("a")
        for index, plane in self.current.items():
            expected[:, :, index] = plane
        assert (labels.confirmed.keys(), labels.skipped) == (self.current.keys(), self.skipped)
        assert np.array_equal(self.bench.final("a"), expected)
        assert [event.id for event in labels.mask_events] == sorted(self.stored)
        for version in sorted(self.stored)[-2:]:
            index, plane = self.stored[version]
            assert np.array_equal(self.study.masks.label(ref, version).mask[:, :, index], plane)


TestAnnotators = Annotators.TestCase
TestAnnotators.settings = settings(max_examples=30, stateful_step_count=30)
