"""Masks from elsewhere, which are shown in place of the prediction."""

import dataclasses
import shutil
from datetime import UTC, datetime

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nextslice.cli import main
from nextslice.dataset.cases import SliceId
from nextslice.errors import ConflictError, UnavailableError, UserError
from nextslice.images.slicing import planes
from nextslice.labels.class_changes import AddClass
from nextslice.labels.masks.proposed import suggested
from nextslice.labels.service import Sender
from nextslice.offline.maintenance.check import check
from nextslice.rounds.estimate.checks import Check, CheckLog, ClassCheck
from nextslice.rounds.records import Assessment, Round
from nextslice.study.case_list import CaseQuery
from tests.cases.test_sign_off import SHAPE, predicts, rod
from tests.dicom_files import write_series
from tests.helpers import AFFINE, drawn, eventually, noise, save
from tests.helpers import SHAPE as SMALL


def propose(bench, **masks):
    folder = bench.folder / "elsewhere"
    folder.mkdir(exist_ok=True)
    for name, mask in masks.items():
        save(folder / f"{name}.nii.gz", mask)
    return folder


def opened(bench, labels="organ", **masks):
    bench.add(*{name.split("/")[0] for name in masks}, shape=SHAPE)
    return bench.open(labels=labels, proposals=propose(bench, **masks), auto_train=False)


def view(bench, name="a", number=None):
    return bench.study.cases.view(bench.store.find(name), number)


def shown(bench, name="a"):
    """The mask that a viewer, the annotator and the case view all get."""
    ref = bench.store.find(name)
    mask = bench.study.masks.of_volume(ref).mask
    assert np.array_equal(bench.study.cases.mask(ref).mask, mask)
    assert np.array_equal(bench.study.masks.of_slices(ref, 3, 4).mask[0], mask[:, :, 3])
    return mask


def said(bench):
    return " ".join(bench.study.proposals.in_words(bench.scheduler.state))


def test_a_proposal_is_shown_before_any_model_and_is_nobodys_label(bench):
    opened(bench, a=rod(9))
    assert np.array_equal(shown(bench), rod(9))
    seen = view(bench)
    assert (seen.proposed, seen.state, seen.round, seen.voxels) == (["organ"], "untouched", 0, [rod(9).sum()])
    assert bench.store.labels.index.volumes == {}
    assert bench.submit("a", rod(9)).event.confirmed == {}, "a viewer that sends it back has drawn nothing"
    assert bench.study.dashboard.status().confirmed_slices == 0


def test_only_a_slice_that_a_person_answered_for_can_test_the_model(bench):
    opened(bench, a=rod(9)).answer("a", 4, rod(9)[:, :, 4], origin="accepted")
    bench.sign("a")
    known = bench.labels("a")
    assert np.array_equal(bench.final("a"), rod(9))
    assert [index for index in known.confirmed if known.supervision(index).can_test] == [4]


def test_a_proposal_is_corrected_and_ended_like_a_prediction(bench):
    opened(bench, a=rod(9, range(2, 12))).answer("a", 4, rod(6)[:, :, 4])
    assert shown(bench)[:, :, 5].sum() < rod(8)[:, :, 5].sum(), "the neighbours follow"
    ref = bench.store.find("a")
    bench.study.cases.end(ref, 9, "organ", Sender("ann"), edition=view(bench).edition, round_number=0)
    bench.sign("a")
    assert not bench.final("a")[:, :, 10:].any()
    assert [view(bench).origins[index] for index in (8, 10)] == ["accepted", "corrected"]


def test_the_model_gives_the_classes_that_a_proposal_lacks(bench):
    organ, lesion = rod(6, centre=(10, 10)), rod(4, centre=(30, 30))
    opened(bench, "organ,lesion", **{"a/organ": organ})
    assert (view(bench).proposed, view(bench).voxels) == (["organ"], None)
    predicts(bench, a=rod(8, centre=(10, 10)) + 2 * lesion)
    assert np.array_equal(shown(bench), organ + 2 * lesion)
    assert "lesion: in no proposal" in said(bench)


def test_a_class_that_no_numbered_mask_shows_is_left_to_the_model(bench):
    opened(bench, "organ,lesion", a=rod(9), b=rod(8))
    assert view(bench).proposed == ["organ"]
    opened(bench, "organ,lesion", a=rod(9), b=2 * rod(8))
    assert view(bench).proposed == ["organ", "lesion"], "this patient has none"


def test_a_proposals_classes_are_exactly_its_own_whatever_the_model_finds(bench):
    bench.add("a").open(labels="organ,other", proposals=propose(bench, **{"a/organ": drawn(1, 2)}))
    bench.study.classes.change(AddClass(name="lesion", parent="organ"), author="a")
    labels, volume = bench.store.labels.now(), bench.store.find("a").volume
    organ = planes(drawn(1, 2), 2) > 0

    @given(arrays(np.uint8, organ.shape, elements=st.integers(0, 3)))
    def holds(predicted):
        stack = suggested(labels, volume, lambda run: predicted.copy(), range(volume.slices))
        assert np.array_equal(stack == 1, organ & (predicted != 3))
        assert np.array_equal(stack == 2, ~organ & (predicted == 2))

    holds()


def test_with_no_model_the_odd_masks_are_the_most_doubtful(bench):
    holed = rod(9, [2, 3, 4, 7, 8, 9])
    scattered = rod(9) | rod(3, range(3, 6), (4, 4)) | rod(3, range(3, 6), (35, 35))
    opened(bench, smooth=rod(9), alike=rod(10), holed=holed, scattered=scattered, empty=0 * holed)
    eventually(lambda: not bench.study.cases.list(CaseQuery()).pending)
    order = [row.name for row in bench.study.cases.list(CaseQuery()).cases]
    assert (order[0], set(order[1:3])) == ("empty", {"holed", "scattered"})
    assert set(view(bench, "holed").doubtful[:2]) == {5, 6}


def test_a_model_adds_doubt_where_it_disagrees(bench):
    opened(bench, a=rod(9), b=rod(9))
    assert view(bench, "a").doubt == view(bench, "b").doubt
    predicts(bench, a=rod(9), b=rod(9, range(2, 8)))
    eventually(lambda: not bench.study.cases.list(CaseQuery()).pending)
    assert [row.name for row in bench.study.cases.list(CaseQuery()).cases] == ["b", "a"]
    assert set(view(bench, "b").doubtful[:2]) == {8, 9}


def test_the_proposals_follow_their_folder_and_no_label_does(bench):
    folder = opened(bench, a=rod(9), b=rod(9), c=rod(9)).study.settings.proposals
    bench.sign("c")
    before = view(bench)
    propose(bench, a=rod(5), c=rod(5))
    (folder / "b.nii.gz").write_bytes(b"half a file")
    bench.study.proposals.update()
    assert [shown(bench, name).sum() for name in "abc"] == [rod(5).sum(), 0, rod(9).sum()]
    assert [each.file for each in bench.study.dashboard.status().skipped] == ["elsewhere/b.nii.gz"]
    with pytest.raises(ConflictError, match="has changed since you saw it"):
        bench.study.cases.sign(bench.store.find("a"), Sender("ann"), hashes=before.hashes, round_number=0)

    away = folder.rename(bench.folder / "away")
    bench.study.proposals.update()
    assert shown(bench).any(), "a disk that is not mounted withdraws nothing"
    with pytest.raises(UserError, match="elsewhere: there is no such folder"):
        bench.open(proposals=folder)
    away.rename(folder)
    assert shown(bench.open(proposals=folder)).any()
    (folder / "a.nii.gz").unlink()
    bench.study.proposals.update()
    assert (view(bench).proposed, shown(bench).any()) == ([], False)


def test_a_restart_reads_nothing_again_and_one_without_the_setting_shows_no_proposal(bench, monkeypatch):
    folder = opened(bench, a=rod(9)).study.settings.proposals
    with monkeypatch.context() as patch:
        patch.delattr("nextslice.images.masks.sets.MaskSet.read")
        assert np.array_equal(shown(bench.open(proposals=folder)), rod(9))
    assert not shown(bench.open()).any()
    assert not check(bench.state).problems


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda copies: next(copies.iterdir()).write_bytes(b"PK\3\4")])
def test_the_studys_copies_are_made_again(bench, damage):
    damage(opened(bench, a=rod(9)).state / "cache" / "proposals")
    with pytest.raises(UnavailableError, match="being read again"):
        shown(bench)
    bench.study.proposals.update()
    assert np.array_equal(shown(bench), rod(9))


def test_a_request_that_began_before_a_proposal_was_replaced_or_dropped_still_reads_it(bench):
    proposals = opened(bench, a=rod(9)).store.labels.proposals
    for change, radius in [(lambda: propose(bench, a=rod(4)), 9), ((bench.folder / "elsewhere/a.nii.gz").unlink, 4)]:
        before = proposals.current
        [proposal] = before.by_key.values()
        change()
        bench.study.proposals.update()
        assert proposals.current.by_key != before.by_key
        assert np.array_equal(before.read(proposal, [2])[2], rod(radius)[:, :, 2])


def test_proposals_wait_for_the_classes_and_take_up_a_new_one(bench):
    bench.add("a", shape=SHAPE).open(proposals=propose(bench, **{"a/organ": rod(4), "a/fat": rod(3, centre=(8, 8))}))
    assert not bench.study.classes.are_named
    bench.study.classes.name("organ", author="a")
    bench.study.proposals.update()
    assert np.array_equal(shown(bench), rod(4))
    bench.study.classes.change(AddClass(name="fat"), author="a")
    bench.study.proposals.update()
    assert np.array_equal(shown(bench), rod(4) + 2 * rod(3, centre=(8, 8)))


def test_proposals_among_the_images_or_the_finished_masks_are_neither(bench):
    save(bench.images / "auto" / "a.nii.gz", drawn(1))
    bench.add("a").open(labels="organ", proposals=bench.images / "auto", import_labels=bench.images)
    assert (list(bench.store.dataset.by_name), bench.labels("a").confirmed) == (["a"], {})
    assert np.array_equal(shown(bench), drawn(1))
    with pytest.raises(UserError, match="both as import_labels and as proposals"):
        bench.open(proposals=bench.images / "auto", import_labels=bench.images / "auto")


def test_a_proposal_follows_a_series_that_grows(bench):
    paths = write_series(bench.folder / "source", noise(0, SMALL), AFFINE, uid="1.5")
    for path in paths[2:]:
        path.replace(bench.images / path.name)
    grid = bench.open(labels="organ").store.find("1.5").volume.layout.grid
    folder = save(bench.folder / "elsewhere" / "1.5.nii.gz", drawn(1, shape=grid.shape), grid.matrix).parent
    bench.open(proposals=folder)
    for path in paths[:2]:
        path.replace(bench.images / path.name)
    bench.study.images.rescan()
    bench.study.proposals.update()
    assert np.array_equal(shown(bench, "1.5"), drawn(3))
    assert view(bench, "1.5").voxels is None, "it says nothing about the new slices"
    assert np.array_equal(shown(bench.open(proposals=folder), "1.5"), drawn(3))
    assert not bench.study.proposals.skipped


def test_an_export_holds_a_proposal_only_among_the_complete_masks(bench):
    opened(bench, a=rod(9))
    words = ["export", str(bench.images), "--state-dir", str(bench.state), "--out", str(bench.folder / "out")]
    for masks in ("confirmed", "signed"):
        with pytest.raises(SystemExit, match=r"has no (confirmed slice|signed case) yet"):
            main([*words, "--masks", masks])
    main([*words, "--masks", "complete"])
    assert np.array_equal(nib.load(bench.folder / "out" / "a.nii.gz").dataobj, rod(9))


def after_a_round(bench, dice, checked):
    """A new round, whose model had this Dice on each of the checked slices."""
    predicts(bench, **dict.fromkeys(bench.store.dataset.by_name, rod(9)))
    counts = ClassCheck(predicted=100, variance=1, true=100, wrong=200 * (1 - dice))
    checks = [
        Check(at=SliceId(bench.store.find(name).volume.key, index), learnt_from=8, classes=(counts,))
        for name, index in checked
    ]
    assessment = Assessment.model_construct(evidence=CheckLog(since=1, pool=(), checks=checks))
    edition = bench.study.classes.current.edition
    record = Round.model_construct(finished=datetime.now(UTC), assessment=assessment, class_edition=edition)
    bench.scheduler._state = dataclasses.replace(bench.scheduler.state, records=(record,))


def test_the_model_takes_over_once_it_is_clearly_better_but_not_under_an_open_or_a_signed_case(bench):
    opened(bench, **dict.fromkeys("abcdef", rod(7)))
    checked = [(name, index) for name in "bcd" for index in range(3, 7)]
    for name, index in checked:
        bench.answer(name, index, rod(9)[:, :, index])
    bench.sign("e")
    for dice, slices in ((0.6, checked), (0.745, checked), (0.95, checked[1:])):
        after_a_round(bench, dice, slices)
        assert np.array_equal(shown(bench), rod(7))
        assert "organ: the proposals are shown" in said(bench)
    assert "too close, or too few" in said(bench)
    is_open = view(bench)

    after_a_round(bench, 0.95, checked)
    assert "has taken over. On 12 labelled slice(s) that it had not learnt from" in said(bench)
    assert "the model has Dice 0.95, and the proposals 0.74" in said(bench)
    assert (view(bench, "f").proposed, shown(bench, "f").sum()) == ([], rod(9).sum())
    assert np.array_equal(shown(bench, "e"), rod(7))
    assert view(bench, "a", is_open.round).proposed == ["organ"]
    bench.study.cases.sign(bench.store.find("a"), Sender("ann"), hashes=is_open.hashes, round_number=is_open.round)
    assert np.array_equal(bench.final("a"), rod(7))
