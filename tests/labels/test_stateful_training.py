"""Answers, boxes, signatures, merges and a series that grows, against a record of what people have really said.

A model learns a pixel only as a person last answered for it, and goes on learning every pixel that anyone answered for.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from nextslice.dataset.screen.stack import slice_checksums
from nextslice.images.region import Region
from nextslice.labels.class_changes import AddClass, MergeClass, UnmergeClass
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.service import Sender
from nextslice.offline.maintenance.check import check
from nextslice.offline.maintenance.rebuild import rebuild
from tests.dicom_files import write_series
from tests.helpers import AFFINE, Bench, noise

UID, SHAPE, ANN = "1.5", (8, 6, 6), Sender("ann")
PLANE = SHAPE[:2]
REGIONS = st.sampled_from([None, Region(0, 4, 0, 6), Region(2, 8, 1, 4), Region(6, 8, 0, 2)])
SEEDS = st.integers(0, 1000)


class Training(RuleBasedStateMachine):
    """Slices are known by their place in the whole series. The first ones arrive later, and renumber the rest."""

    def __init__(self):
        super().__init__()
        self.bench = Bench(Path(tempfile.mkdtemp()))
        self.files = write_series(self.bench.folder / "source", noise(0, SHAPE), AFFINE, uid=UID)
        self.first = SHAPE[2]
        for _ in range(4):
            self.arrive()
        self.bench.open(labels="organ", auto_train=False)
        self.said = {}
        """For each slice that a person has answered for, the id of the class at each pixel: "" for none, or None."""
        self.offered = {}
        """The ids that could be drawn when each of those pixels was answered for."""
        self.versions = []
        """Each answer that the series has had at its present size: its slice and version, and the record after it."""

    def teardown(self):
        problems = check(self.bench.state).problems
        self.bench.close()
        shutil.rmtree(self.bench.folder)
        assert problems == []

    @property
    def ref(self):
        return self.bench.store.find(UID)

    @property
    def classes(self):
        return self.bench.study.classes.current

    @property
    def is_signed(self):
        return self.bench.labels(UID).signed(self.classes) is not None

    def arrive(self):
        self.first -= 1
        self.files[self.first].replace(self.bench.images / self.files[self.first].name)

    def drawing(self, seed):
        return np.random.default_rng(seed).integers(0, 1 + len(self.classes.ids), PLANE, np.uint8)

    def record(self, place, plane, region):
        inside = (region or Region.whole(PLANE)).pixels
        said = self.said[place] = self.said.get(place, np.full(PLANE, None)).copy()
        offered = self.offered[place] = self.offered.get(place, np.full(PLANE, frozenset())).copy()
        said[inside] = np.array(["", *self.classes.ids], object)[plane][inside]
        offered[inside] = frozenset(self.classes.ids)

    @rule(data=st.data(), seed=SEEDS, region=REGIONS, origin=st.sampled_from(["drawn", "accepted"]))
    def answer(self, data, seed, region, origin):
        place, was_signed = data.draw(st.integers(self.first, SHAPE[2] - 1)), self.is_signed
        plane, index = self.drawing(seed), place - self.first
        saved = self.bench.answer(UID, index, plane, region=region, origin=origin)
        if saved.flagged:
            assert was_signed
            self.bench.study.labels.discard(self.ref, index, saved.version, ANN)
        else:
            self.record(place, plane, region)
            self.versions.append((place, saved.version, self.said[place], self.offered[place], self.classes.edition))

    @precondition(lambda self: self.versions and not self.is_signed)
    @rule(data=st.data())
    def restore(self, data):
        place, version, said, offered, edition = data.draw(st.sampled_from(self.versions))
        if edition == self.classes.edition:  # a version leaves the classes that it never knew as they are
            self.bench.study.labels.restore(self.ref, version, ANN)
            self.said[place], self.offered[place] = said, offered

    @precondition(lambda self: not self.is_signed)
    @rule(data=st.data(), seed=SEEDS, edits=st.booleans())
    def sign(self, data, seed, edits):
        held, ids, unsent = self.bench.study.cases.mask(self.ref).mask.copy(), self.classes.ids, None
        if edits:
            place = data.draw(st.integers(self.first, SHAPE[2] - 1))
            index, plane = place - self.first, self.drawing(1001 + seed + len(self.bench.labels(UID).events) * 1001)
            held[:, :, index] = plane
            unsent = Annotation({index: plane}, ids, ids, {index: SliceAnswer(base=self.bench.study.labels.version)})
            self.record(place, plane, None)
        hashes = slice_checksums(self.ref.volume, held)
        assert self.bench.study.cases.sign(self.ref, ANN, hashes=hashes, edits=unsent, round_number=0).signed
        assert self.is_signed
        assert np.array_equal(self.bench.final(UID), held)

    @precondition(lambda self: self.is_signed)
    @rule()
    def reopen(self):
        self.bench.study.cases.reopen(self.ref, ANN)

    @precondition(lambda self: self.first)
    @rule()
    def the_series_grows(self):
        self.arrive()
        self.bench.study.images.rescan()
        self.versions = []
        assert not self.is_signed

    @precondition(lambda self: len(self.classes.numbers) < 3)
    @rule()
    def add_a_duplicate(self):
        self.bench.study.classes.change(AddClass(name=f"copy{len(self.classes.numbers)}"), author="ann")

    @precondition(lambda self: len(self.classes.ids) > 1)
    @rule()
    def merge_it(self):
        merge = MergeClass(id=self.classes.ids[-1], into="organ", is_same_structure=True)
        self.bench.study.classes.change(merge, author="ann")

    @precondition(lambda self: self.classes.get("organ").merged)
    @rule()
    def undo_a_merge(self):
        self.bench.study.classes.change(UnmergeClass(id=self.classes.get("organ").merged[-1]), author="ann")

    @rule(rebuilt=st.booleans())
    def restart(self, rebuilt):
        self.bench.close()
        if rebuilt and self.said:
            rebuild(self.bench.state)
        self.bench.open(labels="organ", auto_train=False)

    @invariant()
    def a_model_learns_what_people_said_and_nothing_else(self):
        labels, key = self.bench.store.labels.now(), self.ref.volume.key
        trained = [at for at in labels.index.for_training("training") if at.key == key]
        assert [self.first + at.slice for at in trained] == sorted(self.said)
        for at in trained:
            mask, coverage = labels.taught(at)
            said, offered = self.said[self.first + at.slice], self.offered[self.first + at.slice]
            assert np.array_equal(coverage.flags(1), said != None)  # noqa: E711
            for number, each in enumerate(self.classes.classes, 1):
                known = coverage.flags(number)
                assert all(not ids.isdisjoint(each.ids) for ids in offered[known])
                assert np.array_equal(mask == number, np.isin(said, each.ids))


TestTraining = Training.TestCase
TestTraining.settings = settings(max_examples=25, stateful_step_count=25)
