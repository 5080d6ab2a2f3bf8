"""The store against a model of it that fits on a page."""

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

from nextslice.annotations.assignments import Assignment
from nextslice.errors import ConflictError
from nextslice.maintenance.check import check
from nextslice.maintenance.rebuild import rebuild
from tests.helpers import Bench

SHAPE, NAMES, LEASE = (6, 5, 3), ("a", "b"), 3600
EVERY_SLICE = {(name, index) for name in NAMES for index in range(SHAPE[2])}


@dataclass
class Asked:
    id: str
    place: tuple
    is_live: bool = True
    is_overtaken: bool = False


class Annotators(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = time.time()
        self.clock = patch("time.time", lambda: self.now)
        self.clock.start()
        self.bench = Bench(Path(tempfile.mkdtemp())).add(*NAMES, shape=SHAPE).open(strategy="random", auto_train=False)
        self.asked, self.current, self.history, self.skipped = [], {}, [], set()

    def teardown(self):
        self.clock.stop()
        problems = check(self.bench.state).problems
        self.bench.close()
        shutil.rmtree(self.bench.folder)
        assert problems == []

    def draw(self, image_id, place, **options):
        """A drawing that no earlier one equals."""
        plane = np.unpackbits(np.array([len(self.history) + 1], ">u4").view(np.uint8))[2:].reshape(SHAPE[:2])
        mask = np.zeros(SHAPE, np.uint8)
        mask[:, :, place[1]] = plane
        version = self.bench.submit(image_id, mask, author=f"author {len(self.history)}", **options).event
        self.history.append((version.id, place, plane))
        return version, plane

    def confirm(self, place, plane, *, by=None):
        self.current[place] = plane
        self.skipped.discard(place)
        for other in self.asked:
            other.is_overtaken |= other.place == place and other is not by

    @rule()
    def ask(self):
        free = EVERY_SLICE - self.current.keys() - self.skipped - {asked.place for asked in self.asked if asked.is_live}
        answer = self.bench.ask()
        if isinstance(answer, Assignment):
            place = (answer.name, *answer.slices)
            assert place in free
            self.asked.append(Asked(answer.id, place))
        else:
            assert not free
            assert (answer is None) == (self.current.keys() | self.skipped == EVERY_SLICE)

    @precondition(lambda self: self.asked)
    @rule(data=st.data())
    def answer_in_time_or_late_or_again(self, data):
        asked = data.draw(st.sampled_from(self.asked))
        version, plane = self.draw(asked.id, asked.place)
        is_flagged = asked.is_overtaken and not asked.is_live
        assert (bool(version.flagged), bool(version.confirmed)) == (is_flagged, not is_flagged)
        if not is_flagged:
            self.confirm(asked.place, plane, by=asked)

    @rule(place=st.sampled_from(sorted(EVERY_SLICE)))
    def correct(self, place):
        self.confirm(place, self.draw(place[0], place, slices=[place[1]])[1])

    @precondition(lambda self: self.history)
    @rule(data=st.data())
    def restore(self, data):
        number, place, plane = data.draw(st.sampled_from(self.history))
        restored = self.bench.study.restore(self.bench.store.find(place[0]), number, author="restorer")
        self.history.append((restored.id, place, plane))
        self.confirm(place, plane)

    @rule(place=st.sampled_from(sorted(EVERY_SLICE)))
    def skip(self, place):
        with pytest.raises(ConflictError) if place in self.current else nullcontext():
            self.bench.study.skip(self.bench.store.find(place[0]), place[1], author="skipper")
            self.skipped.add(place)

    @rule()
    def expire(self):
        self.now += LEASE + 1
        for asked in self.asked:
            asked.is_live = False

    @rule(rebuilt=st.booleans())
    def restart(self, rebuilt):
        self.bench.close()
        if rebuilt and self.history:
            rebuild(self.bench.state)
        self.bench.open(strategy="random", auto_train=False)

    @invariant()
    def labels_are_the_models(self):
        for name in NAMES:
            expected = np.zeros(SHAPE, np.uint8)
            own = {index: plane for (volume, index), plane in self.current.items() if volume == name}
            for index, plane in own.items():
                expected[:, :, index] = plane
            assert self.bench.labels(name).confirmed.keys() == own.keys()
            assert np.array_equal(self.bench.final(name), expected)
            versions = [number for number, (volume, _), _ in self.history if volume == name]
            assert [version.id for version in self.bench.labels(name).events if not version.skipped] == versions
            assert self.bench.labels(name).skipped == {index for volume, index in self.skipped if volume == name}


TestAnnotators = Annotators.TestCase
TestAnnotators.settings = settings(max_examples=20, stateful_step_count=25)
