"""A whole structure from one box, what a case learns from its own image, and asking where a missed structure is."""

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextslice.dataset.screen import stack
from nextslice.errors import ConflictError, UserError
from nextslice.interaction.prompts import Prompt
from nextslice.labels.classes import ClassList
from nextslice.labels.masks.body import Scan
from nextslice.labels.masks.carrying import Extent, improved
from nextslice.labels.masks.hints import region_for
from nextslice.labels.service import Sender
from nextslice.offline.maintenance.check import check
from nextslice.study.case_list import CaseQuery
from nextslice.study.clicks import Canvas
from tests.cases.test_sign_off import ANN, dice, do, predicts, shown, view
from tests.helpers import AFFINE, ORIENTATIONS, eventually, noise, reoriented, save

SHAPE = (56, 48, 14)
ONE = ClassList.of(["a"])


def egg(centre=(20, 24, 6), radii=(10, 8, 4.4), drift=1.2):
    """It lies on slices 2 to 10, and leans, so that geometry alone cannot find it from one slice."""
    x, y, z = np.indices(SHAPE)
    away = (x - centre[0] - drift * (z - centre[2]), y - centre[1], z - centre[2])
    return sum((each / radius) ** 2 for each, radius in zip(away, radii, strict=True)) <= 1


def open_with(bench, truth, orientation=ORIENTATIONS[0], **conf):
    voxels, affine = reoriented(noise(0, SHAPE) // 8 + 600 * truth.astype(np.int16), AFFINE, orientation)
    save(bench.images / "a.nii.gz", voxels, affine)
    bench.open(labels="organ", auto_train=False, sam=False, **conf)
    return reoriented(truth, AFFINE, orientation)[0]


def canvas_on(bench, index):
    ref = bench.study.images.find("a")
    return ref, Canvas(ref.case, bench.study.images.picture(ref.case, index))


def box_around(inside):
    places = np.argwhere(inside)
    return Prompt("box", np.array([places.min(axis=0) - 1, places.max(axis=0) + 1]))


def point_out(bench, truth, sender=ANN):
    pictures = stack.pictures(bench.study.images.find("a").volume, truth)
    areas = pictures.sum(axis=(1, 2))
    ref, canvas = canvas_on(bench, int(areas.argmax()))
    first, *_, last = np.flatnonzero(areas).tolist()
    box = box_around(pictures[areas.argmax()])
    return bench.study.hints.add_structure(ref, canvas, box, range(first, last + 1), "organ", sender)


def take_back(bench):
    bench.study.cases.undo_removal(bench.study.images.find("a"), view(bench).removals[-1].version, ANN)


@pytest.mark.parametrize("orientation", ORIENTATIONS[::17])
def test_a_box_and_two_ends_suggest_the_whole_structure_and_confirm_nothing(bench, orientation):
    truth = open_with(bench, egg(), orientation)
    point_out(bench, truth)
    assert dice(shown(bench) > 0, truth) > 0.93
    seen = view(bench)
    assert (seen.confirmed_slices, np.count_nonzero(seen.areas)) == (0, 9)
    assert seen.areas[seen.doubtful[0]] == max(seen.areas)
    assert bench.store.labels.index.for_training("training") == []
    ref = bench.study.images.find("a")
    assert np.array_equal(bench.study.masks.of_volume(ref).mask, shown(bench)), "viewers show the same"
    with pytest.raises(UserError, match="holds no label"):
        bench.study.labels.restore(ref, seen.removals[0].version, ANN)
    take_back(bench)
    assert not shown(bench).any()


def test_a_hint_outlives_a_restart_and_its_slices_are_signed_as_nobodys_drawing(bench):
    truth = open_with(bench, egg())
    first = point_out(bench, truth, Sender("ann", "once"))
    assert point_out(bench, truth, Sender("ann", "once")) == first
    before = shown(bench)
    bench.open(labels="organ", auto_train=False, sam=False)
    assert np.array_equal(shown(bench), before)
    assert do(bench, "sign").signed
    assert set(view(bench).origins.values()) == {"accepted"}
    with pytest.raises(ConflictError, match="has signed"):
        point_out(bench, truth)
    assert not check(bench.state).problems


def test_a_box_finds_what_the_model_missed_and_leaves_its_other_findings(bench):
    other = egg((46, 10, 6), (4, 4, 2.2), 0)
    truth = open_with(bench, egg())
    predicts(bench, a=other.astype(np.uint8))
    point_out(bench, truth)
    assert dice((shown(bench) > 0) & ~other, truth) > 0.93
    assert shown(bench)[other].all()


def test_two_structures_of_one_class_each_keep_their_own_ends(bench):
    small = egg((46, 10, 4), (5, 5, 1.4), 0)
    open_with(bench, egg() | small)
    point_out(bench, egg())
    point_out(bench, small)
    bench.answer("a", 8, egg()[..., 8].astype(np.uint8))
    assert dice(shown(bench) > 0, egg() | small) > 0.93
    assert np.flatnonzero(shown(bench)[40:, :16].any(axis=(0, 1))).tolist() == [3, 4, 5]


def test_a_second_box_on_the_same_structure_replaces_the_first(bench):
    truth = open_with(bench, egg())
    point_out(bench, truth)
    point_out(bench, truth & (np.arange(14) < 8))
    assert np.flatnonzero(view(bench).areas).tolist() == [2, 3, 4, 5, 6, 7]


def test_a_box_off_its_ends_or_on_nothing_stores_nothing(bench):
    open_with(bench, egg())
    ref, canvas = canvas_on(bench, 6)
    box = Prompt("box", np.array([[10, 20], [36, 50]]))
    for ends, words in ((range(7, 9), "not between the two ends"), (range(2, 15), "0 to 13")):
        with pytest.raises(UserError, match=words):
            bench.study.hints.add_structure(ref, canvas, box, ends, "organ", ANN)
    assert view(bench).state == "untouched"


@pytest.mark.parametrize("along", ["row", "column"])
def test_a_box_in_another_plane_is_enough(bench, along):
    truth = open_with(bench, egg(drift=0), ORIENTATIONS[5])
    ref, canvas = canvas_on(bench, 0)
    pictures = stack.pictures(ref.volume, truth)
    at = int(pictures.sum(axis=(0, 2) if along == "row" else (0, 1)).argmax())
    corners = np.argwhere(stack.section(pictures, along, at))
    box = Prompt("box", np.array([corners.min(axis=0) - [0, 2], corners.max(axis=0) + np.array([0, 2])]))
    bench.study.hints.add_structure_across(ref, canvas, along, at, box, "organ", ANN)
    assert dice(shown(bench) > 0, truth) > 0.9


@pytest.mark.parametrize("along", ["row", "column"])
def test_a_click_in_another_plane_corrects_that_plane_and_those_beside_it(bench, along):
    truth = open_with(bench, egg(drift=0))
    short = (truth & (np.arange(14) < 8)).astype(np.uint8)
    predicts(bench, a=short)
    bench.answer("a", 10, np.zeros(SHAPE[:2], np.uint8))
    ref, canvas = canvas_on(bench, 0)
    row, column = np.argwhere(stack.pictures(ref.volume, truth)[9]).mean(axis=0).round().astype(int).tolist()
    at, place = (row, column) if along == "row" else (column, row)

    def click(index, edition):
        prompt = Prompt("add", np.array([[index, place]]))
        seen = {"edition": edition, "round_number": view(bench).round}
        bench.study.hints.correct_across(ref, canvas, along, at, prompt, "organ", ANN, **seen)

    before = shown(bench)
    with pytest.raises(UserError, match="Slice 10 is confirmed"):
        click(10, view(bench).edition)
    with pytest.raises(ConflictError, match="has changed"):
        click(9, "another")
    click(9, view(bench).edition)
    after = stack.pictures(ref.volume, shown(bench))
    assert [stack.section(after, along, line)[9, place] for line in (at - 1, at, at + 1)] == [1, 1, 1]
    assert not after[10].any()
    assert dice(shown(bench) > 0, truth) > dice(before > 0, truth)
    take_back(bench)
    assert np.array_equal(shown(bench), before)


def test_the_image_improves_on_interpolation_and_noise_does_not_spoil_it():
    truth = np.moveaxis(egg() | egg((28, 30, 6), (5, 5, 1.5), 0), 2, 0)
    anchors = {index: (truth[index].view(np.uint8), {1}) for index in (2, 4, 8, 10)}
    static = np.moveaxis(noise(1, SHAPE), 2, 0)[:, None]

    def score(image):
        found = improved(0 * truth.view(np.uint8), anchors, ONE, Scan((4, 1.25, 1.25), lambda: image), has_model=False)
        return dice(found > 0, truth)

    assert score(static // 8 + 600 * truth[:, None]) > score(None) + 0.02
    assert score(static) > score(None) - 0.02


@settings(max_examples=15)
@given(st.integers(0, 1000), st.floats(0.3, 8), st.booleans(), st.booleans(), st.sampled_from([0, 1e-30, 1e30, np.nan]))
def test_on_any_image_a_structure_lies_on_every_slice_between_its_ends_and_no_other(
    seed, step, is_clip, has_model, scale
):
    rng = np.random.default_rng(seed)
    first, index, last = sorted(rng.integers(0, 9, 3).tolist())
    outline = np.zeros((14, 11), bool)
    outline[rng.integers(0, 7) : rng.integers(7, 15), rng.integers(0, 5) : rng.integers(5, 12)] = True
    image = (scale * rng.normal(size=(9, 2, 14, 11))).astype(np.float32)
    hint = Extent(1, index, outline, range(first, last + 1), region_for(outline))
    scan = Scan((step, 1, 1.5), lambda: image, is_clip)
    found = improved(np.zeros((9, 14, 11), np.uint8), {}, ONE, scan, has_model=has_model, hints=[hint])
    assert np.flatnonzero(found.any(axis=(1, 2))).tolist() == list(hint.slices)
    assert np.array_equal(found[index] > 0, outline)


def test_a_mask_is_carried_through_a_clip_as_its_structure_moves(bench):
    rows, columns = np.indices((60, 90))
    discs = [np.hypot(rows - 30 - 8 * np.sin(frame / 4), columns - 20 - 2 * frame) <= 10 for frame in range(24)]
    with av.open(bench.images / "a.mkv", "w") as video:
        stream = video.add_stream("ffv1", width=90, height=60, pix_fmt="gray")
        for number, disc in enumerate(discs):
            picture = (noise(number, disc.shape) // 20 + 150 * disc).astype(np.uint8)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        video.mux(stream.encode())
    bench.open(labels="organ", auto_train=False, sam=False)
    ref, canvas = canvas_on(bench, 12)
    assert not ref.volume.layout.is_placed
    bench.study.hints.add_structure(ref, canvas, box_around(discs[12]), range(2, 24), "organ", ANN)
    found = stack.pictures(ref.volume, shown(bench)) > 0
    assert min(dice(found[frame], discs[frame]) for frame in range(2, 24)) > 0.85
    assert not found[:2].any()


def test_a_scan_that_lacks_what_the_others_have_comes_first_until_someone_has_answered(bench):
    truth = open_with(bench, egg())
    bench.add("b", "c", "d", shape=SHAPE).study.images.rescan()
    speck = np.zeros(SHAPE, np.uint8)
    speck[50, 40, 0] = 1
    predicts(bench, a=speck, **dict.fromkeys("bcd", truth.astype(np.uint8)))

    def listed():
        eventually(lambda: not bench.study.cases.list(CaseQuery()).pending)
        return [(row.name, row.missing) for row in bench.study.cases.list(CaseQuery()).cases if row.doubt == 1]

    assert listed() == [("a", ["organ"])]
    assert (bench.study.cases.worst_first()[0].name, view(bench).missing) == ("a", ["organ"])
    do(bench, "deny", "organ")
    assert (listed(), shown(bench).any()) == ([], False)
    point_out(bench, truth)
    assert dice(shown(bench) > 0, truth) > 0.93, "a later box outranks the denial"
    take_back(bench)
    take_back(bench)
    assert view(bench).missing == ["organ"]
    predicts(bench, b=truth.astype(np.uint8), **dict.fromkeys("acd", 0 * speck))
    assert listed() == [], "a rare finding is not asked about"
