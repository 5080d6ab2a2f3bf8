"""What a slice's label is worth: what trains, what can test the model, and what survives a copy."""

import numpy as np
import pytest

from nextslice.dataset.cases import SliceId
from nextslice.images.region import Region
from nextslice.labels.assignments import Holder
from nextslice.labels.class_changes import AddClass
from nextslice.labels.events import SplitMark
from nextslice.labels.service import AnnotationService, Sender
from nextslice.offline.maintenance.rebuild import rebuild
from tests.dicom_files import write_series
from tests.helpers import AFFINE, SHAPE, drawn, noise

LABEL = drawn(0)[:, :, 0]
BOX, OTHER_BOX = Region(0, 6, 0, 5), Region(8, 12, 0, 10)


@pytest.fixture
def one(bench):
    return bench.add("a").open(labels="organ", auto_train=False)


def known_pixels(bench, index, number=1, name="a"):
    _, coverage = bench.store.labels.now().taught(SliceId(bench.store.find(name).volume.key, index))
    return int(coverage.flags(number).sum())


def test_a_slice_that_was_accepted_with_enter_trains_on_after_a_new_class_and_a_signature(one):
    one.answer("a", 2, LABEL, origin="accepted")
    one.study.classes.change(AddClass(name="lesion"), author="ann")
    one.sign("a", "bo")
    worth = one.labels("a").supervision(2)
    assert (one.labels("a").for_training, worth.origin, worth.author) == ({2}, "accepted", "a")
    assert (known_pixels(one, 2), known_pixels(one, 2, 2), one.known("a", 2)) == (120, 0, {1, 2})


def test_a_signed_box_trains_within_the_box_alone_and_starts_no_round(one):
    version = one.answer("a", 2, LABEL, region=BOX).version
    one.sign("a")
    assert (known_pixels(one, 2), one.store.labels.index.changed_since(version)) == (30, set())


def test_a_slice_that_was_answered_in_a_box_is_asked_for_in_that_box_again(one):
    ref = one.study.images.find("a")
    one.answer("a", 2, LABEL, region=BOX)
    request = one.study.images.find(one.study.assignments.open_slice(ref, 2, Holder("ann")).id)
    assert one.study.assignments.requested_part(request, 2) == BOX
    one.answer("a", 2, LABEL)
    assert one.study.assignments.requested_part(request, 2) is None


def test_a_version_restores_its_region_and_what_lay_under_it(one):
    ref = one.study.images.find("a")
    one.answer("a", 2, LABEL, region=BOX)
    second = one.answer("a", 2, 1 + 0 * LABEL, region=OTHER_BOX)
    then = one.final("a")
    whole = one.answer("a", 2, 0 * LABEL)
    assert np.array_equal(one.study.masks.slice_label(ref, 2, second.version).mask, then[:, :, 2])
    one.study.labels.restore(ref, second.version, Sender("ann"), base=whole.version)
    one.close()
    rebuild(one.state)
    assert np.array_equal(one.open().final("a"), then)
    assert (known_pixels(one, 2), one.study.labels.info(ref).partial) == (70, [2])


def test_a_draft_in_a_box_is_accepted_in_that_box(one):
    draft = one.answer("a", 2, LABEL, region=BOX, is_draft=True)
    one.study.labels.accept_draft(one.study.images.find("a"), 2, draft.version, Sender("ann"))
    assert known_pixels(one, 2) == 30


def test_a_rough_label_trains_tests_nothing_and_stays_rough_until_someone_vouches_for_it(one):
    def worth():
        found = one.labels("a").supervision(2)
        return found.weight, found.can_test, found.is_exact

    rough = one.answer("a", 2, LABEL, is_rough=True)
    assert worth() == (1, False, False)
    one.answer("a", 2, LABEL)
    assert (worth(), len(one.store.labels.index.changed_since(rough.version))) == ((1, True, True), 1)
    one.study.labels.restore(one.study.images.find("a"), rough.version, Sender("ann"))
    assert worth() == (1, False, False)
    one.sign("a")
    assert worth() == (1, False, True)


def test_a_test_cases_labels_neither_train_nor_check_the_model(one):
    AnnotationService(one.store).add(SplitMark, one.store.find("a"), Sender("ann"), is_test=True)
    one.open().answer("a", 2, LABEL)
    index = one.store.labels.index
    assert (index.for_training("training"), index.changed_since(0)) == ([], set())
    assert not one.labels("a").supervision(2).can_test


def test_a_signed_series_that_grows_trains_on_what_it_did_and_keeps_each_slices_seconds(bench):
    paths = write_series(bench.folder / "source", noise(0, SHAPE), AFFINE, uid="1.5")
    for path in paths[2:]:
        path.replace(bench.images / path.name)
    bench.open(auto_train=False).answer("1.5", 1, LABEL, seconds=7, region=BOX, is_rough=True)
    bench.sign("1.5")
    for path in paths[:2]:
        path.replace(bench.images / path.name)
    bench.study.images.rescan()
    known = bench.labels("1.5")
    assert (sorted(known.confirmed), known.for_training, known.signature) == ([2, 3, 4, 5], {3}, None)
    entry = known.supervision(3).answers[-1].entries[3]
    assert (entry.seconds, entry.region, entry.is_rough) == (7, BOX, True)
