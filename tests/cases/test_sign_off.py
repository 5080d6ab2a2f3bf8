"""A case's complete mask, and signing it. The model here predicts what each test gives it."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nextslice.cli import main
from nextslice.dataset.screen.stack import slice_checksums
from nextslice.errors import ConflictError, UserError
from nextslice.labels.class_changes import AddClass
from nextslice.labels.classes import ClassList
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.masks import layers
from nextslice.labels.masks.body import Scan
from nextslice.labels.masks.carrying import improved
from nextslice.labels.service import Sender
from nextslice.offline.maintenance.check import check
from nextslice.study.case_list import CaseQuery
from tests.helpers import eventually

SHAPE = (40, 40, 12)
ANN, BO = Sender("ann"), Sender("bo")


def rod(radius, slices=range(2, 10), centre=(20, 20)):
    x, y, z = np.indices(SHAPE)
    return ((np.hypot(x - centre[0], y - centre[1]) <= radius) & np.isin(z, slices)).astype(np.uint8)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@dataclasses.dataclass
class Foretold:
    """Stands in for a round's predictor. Each case has a mask, and how sure the model is of its structure."""

    masks: dict
    sureness: dict
    card = SimpleNamespace(plan=SimpleNamespace(channels=1))

    def of_case(self, case, classes):
        return self.masks[case.name].copy()

    def classes_with_examples(self, classes):
        return []

    def of_slices(self, case, first, stop, classes):
        return list(np.moveaxis(self.masks[case.name], 2, 0)[first:stop])

    def of_case_with(self, case, classes, measure):
        chances = torch.from_numpy((self.masks[case.name] > 0) * self.sureness.get(case.name, 0.9)).permute(2, 0, 1)
        return self.masks[case.name], list(map(measure, (torch.stack([1 - chances, chances], dim=1) + 1e-9).log()))


def predicts(bench, sureness=None, **masks):
    state = bench.scheduler.state
    predictor = Foretold(masks, sureness or {})
    bench.scheduler._state = dataclasses.replace(state, number=state.number + 1, predictor=predictor)


@pytest.fixture
def case(bench):
    bench.add("a", shape=SHAPE).open(labels="organ", auto_train=False)
    predicts(bench, a=rod(9))
    return bench


def view(bench, number=None):
    return bench.study.cases.view(bench.study.images.find("a"), number)


def shown(bench, number=None):
    return bench.study.cases.mask(bench.study.images.find("a"), number).mask


def do(bench, action, *arguments, sender=ANN, seen=None):
    seen, act = seen or view(bench), getattr(bench.study.cases, action)
    if action == "sign":
        return act(bench.study.images.find("a"), sender, hashes=seen.hashes, round_number=seen.round)
    return act(bench.study.images.find("a"), *arguments, sender, edition=seen.edition, round_number=seen.round)


def test_a_correction_improves_its_neighbours_and_less_so_further_away(case):
    before, truth = view(case), rod(13)
    case.answer("a", 4, truth[..., 4])
    scores = [dice(shown(case)[..., index], truth[..., index]) for index in (4, 5, 6, 8)]
    assert 1 == scores[0] > scores[1] > scores[2] > scores[3] >= dice(rod(9), truth)
    after = view(case)
    assert (4 not in after.doubtful, after.doubts[5] < after.doubts[7], after.doubt < before.doubt) == (True,) * 3


def test_with_no_model_the_slices_between_two_labels_are_interpolated(bench):
    bench.add("a", shape=SHAPE).open()
    for index, radius in ((3, 10), (7, 14)):
        bench.answer("a", index, rod(radius)[..., index])
    assert dice(shown(bench)[..., 5], rod(12)[..., 5]) > 0.95
    assert np.flatnonzero(shown(bench).any(axis=(0, 1))).tolist() == [3, 4, 5, 6, 7]
    predicts(bench, a=rod(12, range(12)))
    assert shown(bench)[..., 11].any()


def test_a_small_finding_far_from_any_label_stays(case):
    predicts(case, a=rod(9, range(6)) | (speck := rod(2, [10], (5, 5))))
    case.answer("a", 2, rod(10)[..., 2])
    assert np.array_equal(shown(case)[..., 10], speck[..., 10])


@given(st.integers(0, 1000), st.integers(0, 5), st.floats(0.3, 8))
def test_a_prediction_is_untouched_without_labels_and_takes_a_labels_own_shape(seed, index, step_mm):
    stack, other = np.random.default_rng(seed).integers(0, 3, (2, 6, 9, 7), np.uint8)
    classes, steps = ClassList.of(["a", "b"]), (step_mm, 1, 1.5)
    assert np.array_equal(improved(stack, {}, classes, Scan(steps), has_model=True), stack)
    moved = improved(stack, {index: (other[0], {1, 2})}, classes, Scan(steps), has_model=True)
    assert np.array_equal(moved[index], other[0])


def test_signing_confirms_the_mask_that_was_seen_though_a_newer_model_has_come(case):
    case.answer("a", 4, rod(12)[..., 4], author="bo", origin="corrected")
    seen, mask = view(case), shown(case)
    predicts(case, a=rod(5))
    assert do(case, "sign", seen=seen).signed
    assert np.array_equal(case.final("a"), mask)
    assert np.array_equal(shown(case), mask)
    assert (view(case).state, view(case).who) == ("signed", "ann")
    assert view(case).origins == dict.fromkeys(range(12), "accepted") | {4: "corrected"}
    assert case.labels("a").confirmed[4][-1].author == "bo"
    assert case.labels("a").for_training == {4}


def test_a_mask_that_has_changed_unseen_is_not_signed_and_a_repeat_is_stored_once(case):
    seen = view(case)
    case.answer("a", 4, rod(12)[..., 4], author="bo")
    with pytest.raises(ConflictError, match="changed since you saw it"):
        do(case, "sign", seen=seen)
    assert do(case, "sign", sender=Sender("ann", "1")) == do(case, "sign", sender=Sender("ann", "1"))
    with pytest.raises(ConflictError, match="ann has signed"):
        do(case, "sign", sender=BO)


def test_a_late_answer_is_kept_beside_a_signed_case_and_counts_once_that_is_reopened(case):
    do(case, "sign")
    late, ref = case.answer("a", 4, rod(12)[..., 4], author="bo"), case.study.images.find("a")
    assert (late.flagged, view(case).state, view(case).signed) == ([4], "needs a second look", True)
    with pytest.raises(ConflictError, match="Reopen it first"):
        case.study.labels.restore(ref, late.version, BO)
    assert np.array_equal(case.final("a"), rod(9))
    case.study.cases.reopen(ref, BO)
    case.study.labels.restore(ref, late.version, BO)
    assert (view(case).state, case.final("a")[..., 4].sum()) == ("in progress", rod(12)[..., 4].sum())


def test_a_new_class_calls_for_a_second_look(case):
    do(case, "sign")
    case.study.classes.change(AddClass(name="lesion"), author="ann")
    assert (view(case).state, view(case).signed) == ("needs a second look", False)
    do(case, "sign")
    assert (view(case).state, case.known("a", 3)) == ("signed", {1, 2})


def test_an_end_and_an_island_take_one_action_outlast_the_model_and_can_be_undone(case):
    predicts(case, a=rod(9) | rod(3, [3, 4], (5, 5)))
    do(case, "end", 7, "organ")
    island = do(case, "remove_island", (3, 5, 5))
    predicts(case, a=rod(10) | rod(3, [3, 4], (5, 6)))
    assert np.array_equal(shown(case), rod(10, range(2, 8)))
    assert not case.labels("a").confirmed
    case.study.cases.undo_removal(case.study.images.find("a"), island.version, ANN)
    assert shown(case)[5, 6, 3]
    do(case, "sign")
    assert [index for index, origin in view(case).origins.items() if origin == "corrected"] == [8, 9]


def test_neither_erases_what_a_person_has_drawn(case):
    case.answer("a", 9, rod(9)[..., 9])
    for action in (("end", 7, "organ"), ("remove_island", (5, 20, 20))):
        with pytest.raises(ConflictError, match="label on slice 9"):
            do(case, *action)
    with pytest.raises(UserError, match="nothing to remove"):
        do(case, "remove_island", (5, 0, 0))


def test_an_upload_signs_only_if_its_author_has_seen_every_label(case):
    case.answer("a", 4, rod(12)[..., 4], author="bo")
    refused = case.submit("a", rod(7), signs=True)
    assert ("slice 4" in refused.unsigned, list(case.labels("a").confirmed)) == (True, [4])
    assert list(case.labels("a").drafts) == list(range(2, 10))
    assert case.submit("a", rod(7), signs=True, base=case.study.labels.version).unsigned is None
    assert np.array_equal(case.final("a"), rod(7))


def test_all_of_it_outlasts_a_backup_and_a_lost_database(case):
    predicts(case, a=rod(9) | rod(3, [3], (5, 5)))
    do(case, "end", 7, "organ")
    do(case, "remove_island", (3, 5, 5))
    do(case, "sign")
    case.study.cases.reopen(case.study.images.find("a"), BO, "the apex")
    do(case, "sign")
    before, words = case.labels("a"), [str(case.images), "--state-dir"]
    main(["backup", *words, str(case.state), "--out", str(copy := case.folder / "copy")])
    (copy / "nextslice.sqlite").unlink()
    main(["check", *words, str(copy), "--rebuild"])
    assert check(copy).problems == []
    assert case.open(state_dir=copy).labels("a") == before
    assert len(case.study.labels.info(case.study.images.find("a")).versions) == 5


def test_the_list_leads_to_the_most_doubtful_case_and_gives_colleagues_different_ones(bench):
    def names(**query):
        return [row.name for row in cases.list(CaseQuery(**query)).cases]

    cases = bench.add("a", "b", "cc", shape=SHAPE).open(auto_train=False).study.cases
    predicts(bench, {"a": 0.95, "b": 0.6, "cc": 0.8}, a=rod(12), b=rod(5), cc=rod(9))
    eventually(lambda: not cases.list(CaseQuery()).pending)
    assert (names(), names(sort="size"), names(search="C"), names(offset=2)) == (
        ["b", "cc", "a"],
        ["a", "cc", "b"],
        ["cc"],
        ["a"],
    )
    assert cases.list(CaseQuery()).cases[0].ml == pytest.approx([rod(5).sum() * 1.25 * 1.25 * 4 / 1000])
    assert [bench.ask("sign-off", holder=holder).name for holder in ("ann", "bo", "ann")] == ["b", "cc", "b"]
    do(bench, "sign")
    assert (names(state="signed"), names(state="untouched"), bench.ask("sign-off", holder="cy")) == (
        ["a"],
        ["b", "cc"],
        None,
    )


def test_a_large_structure_is_moved_on_a_coarser_grid_and_keeps_its_detail_without_labels():
    x, y = np.ogrid[:301, :263]
    small, large = ((np.hypot(x - 150, y - 130) < radius).astype(np.uint8) for radius in (100, 110))
    stack, classes = np.array([small] * 5), ClassList.of(["a"])
    stack[:, 3, 4] = 1
    assert np.array_equal(improved(stack, {}, classes, Scan((2, 1, 1)), has_model=True), stack)
    assert dice(improved(stack, {2: (large, {1})}, classes, Scan((2, 1, 1)), has_model=True)[3], large) > 0.99


def edits(bench, base=0, **planes):
    pixels = {int(name[1:]): plane for name, plane in planes.items()}
    ids = bench.study.classes.current.ids
    return Annotation(pixels, ids, ids, dict.fromkeys(pixels, SliceAnswer("corrected", base)))


def sign_held(bench, mask, **more):
    ref = bench.study.images.find("a")
    return bench.study.cases.sign(ref, ANN, hashes=slice_checksums(ref.volume, mask), round_number=1, **more)


def test_a_signature_takes_the_pages_edits_and_no_mask_but_the_one_that_the_page_holds(case):
    held = rod(9)
    held[..., 4] = rod(12)[..., 4]
    stale = held.copy()
    stale[0, 0, 11] = 1
    for mask, unsent in ((held, None), (stale, edits(case, s4=held[..., 4]))):
        with pytest.raises(ConflictError, match="changed since you saw it"):
            sign_held(case, mask, edits=unsent)
    assert not case.labels("a").events
    assert sign_held(case, held, edits=edits(case, s4=held[..., 4])).signed
    assert np.array_equal(case.final("a"), held)
    assert case.labels("a").for_training == {4}


def test_a_signature_neither_replaces_an_unseen_label_nor_covers_a_conflict(case):
    theirs = case.answer("a", 4, rod(12)[..., 4], author="bo")
    held = shown(case).copy()
    held[..., 4] = rod(5)[..., 4]
    with pytest.raises(ConflictError, match="changed slice 4 since you began"):
        sign_held(case, held, edits=edits(case, s4=held[..., 4]))
    mine = case.answer("a", 4, held[..., 4], author="ann", base=0)
    with pytest.raises(ConflictError, match="Slice 4 has two answers"):
        do(case, "sign")
    case.study.labels.discard(case.study.images.find("a"), 4, mine.version, ANN)
    assert do(case, "sign").signed
    assert case.labels("a").supervision(4).version == theirs.version


def test_the_first_model_leaves_an_open_cases_mask_alone(bench):
    bench.add("a", shape=SHAPE).open().answer("a", 4, rod(9)[..., 4])
    seen = view(bench)
    predicts(bench, a=rod(12))
    assert view(bench, seen.round).hashes == seen.hashes != view(bench).hashes


def test_with_no_model_the_slices_between_and_beside_the_labels_are_asked_for(bench):
    bench.add("a", shape=SHAPE).open()
    for index in (2, 9):
        bench.answer("a", index, rod(2)[..., index])
    assert sorted(view(bench).doubtful) == [1, 3, 4, 5, 6, 7, 8, 10]


@pytest.mark.parametrize("is_long", [False, True])
def test_pages_viewers_previews_and_exports_show_one_mask(case, monkeypatch, is_long):
    if is_long:
        monkeypatch.setattr(layers, "QUICK_SLICES", 4)
    prediction = rod(9) | rod(3, [3, 4], (5, 5))
    predicts(case, a=prediction)
    study, ref = case.study, case.study.images.find("a")
    case.answer("a", 6, rod(12)[..., 6])
    assert np.array_equal(study.masks.of_slices(ref, 5, 6).mask[0], (prediction if is_long else shown(case))[..., 5])
    with_island = study.previews.picture(ref.case, 3, "shown")
    do(case, "remove_island", (3, 5, 5))
    do(case, "end", 7, "organ")
    mask = shown(case)
    assert (mask[5, 5, 3], mask[..., 8].any()) == (0, False)
    for index in range(12):
        assert np.array_equal(study.masks.of_slices(ref, index, index + 1).mask[0], mask[..., index])
    assert np.array_equal(study.masks.of_volume(ref).mask, mask)
    assert np.array_equal(
        layers.complete_mask(case.store.labels.now(), ref.volume, lambda: ref.case.read().voxels, lambda: prediction),
        mask,
    )
    assert not np.array_equal(study.previews.picture(ref.case, 3, "shown"), with_island)


def test_a_signed_case_with_a_conflict_counts_as_signed_and_keeps_every_note(case):
    do(case, "sign")
    case.answer("a", 4, rod(12)[..., 4], author="bo")
    listed = case.study.cases.list(CaseQuery(state="signed"))
    assert (listed.counts["signed"], listed.matching, listed.counts["needs a second look"]) == (1, 1, 1)
    case.study.cases.reopen(case.study.images.find("a"), BO, "the apex")
    assert view(case).note == "Slice 4 has two answers. bo reopened it: the apex"
