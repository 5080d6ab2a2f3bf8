"""What a click may change, with and without SAM."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from nextslice.errors import UserError
from nextslice.images.masks.runs import from_runs, to_runs
from nextslice.images.region import Region
from nextslice.interaction.change import Change, NoChangeError
from nextslice.interaction.outline import Outliner
from nextslice.interaction.prompts import Prompt
from nextslice.interaction.views import Picture, View
from nextslice.labels.assignments import Holder
from nextslice.labels.class_changes import EditClass, edited
from nextslice.labels.classes import ClassList
from nextslice.model.networks import hub
from nextslice.model.networks.sam import OUTSIDE, TOP_LEFT
from nextslice.strategies.effort import Effort, brushing
from nextslice.study.clicks import Canvas
from tests import needs
from tests.helpers import save

CLASSES = ClassList.of(["organ", "lesion"])
SIDE = 40
PLACES = st.tuples(st.integers(0, SIDE - 1), st.integers(0, SIDE - 1))


def disc(row, column, radius, side=SIDE):
    rows, columns = np.indices((side, side))
    return np.hypot(rows - row, columns - column) <= radius


def blobs(rng):
    return ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), 3) > 0.02


def prompt(kind, *points):
    return Prompt.along(kind, np.array(points))


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@given(st.integers(0, 999), st.sampled_from(["add", "remove"]), st.lists(PLACES, min_size=1, max_size=3))
def test_whatever_the_outline_a_prompt_changes_only_its_own_place_in_its_own_direction(seed, kind, points):
    rng, given = np.random.default_rng(seed), prompt(kind, *points)
    mask, fixed = np.where(blobs(rng), 2, blobs(rng)).astype(np.uint8), blobs(rng)
    try:
        change = Change(mask, fixed, CLASSES, 1, given)
        after = change.whole_island()
        after = change.to(blobs(rng)) if after is None else after
    except NoChangeError:
        return
    changed = after != mask
    assert changed.any()
    assert not (changed & fixed).any()
    assert (after[changed] == (kind == "add")).all()
    assert (mask[given.pixels] == 2).all() or not (mask[changed] == 2).any()
    islands = ndimage.label(changed | (mask == 1) if kind == "remove" else changed)[0]
    assert set(islands[changed]) <= set(islands[given.pixels])


def test_a_lesion_can_be_clicked_inside_an_organ_but_never_takes_the_organ():
    mask, free = disc(20, 20, 15).astype(np.uint8), np.zeros((SIDE, SIDE), bool)
    change = Change(mask, free, CLASSES, 2, prompt("add", (20, 20)))
    assert np.array_equal(change.to(disc(20, 20, 4)), mask + disc(20, 20, 4))
    with pytest.raises(NoChangeError, match="That is organ"):
        change.to(disc(20, 20, 14))
    nested = edited(CLASSES, EditClass(id="lesion", parent="organ"))
    removal = Change(mask + disc(20, 20, 4), free, nested, 2, prompt("remove", (20, 20)))
    assert np.array_equal(removal.whole_island(), mask)


def test_a_box_redraws_its_structure_and_spares_a_neighbour_that_reaches_into_it():
    neighbour = disc(20, 34, 7)
    mask = (disc(20, 14, 9) | neighbour).astype(np.uint8)
    change = Change(mask, np.zeros_like(neighbour), CLASSES, 1, prompt("box", (8, 2), (32, 29)))
    assert np.array_equal(change.to(disc(20, 14, 6)), disc(20, 14, 6) | neighbour)


@pytest.mark.parametrize("is_outlined", [False, True], ids=["new", "too large"])
def test_a_box_leaves_a_neighbour_whole_that_touches_its_structure(is_outlined):
    own, neighbour = disc(14, 14, 8), disc(25, 25, 8)
    mask = (neighbour | is_outlined & disc(14, 14, 9)).astype(np.uint8)
    after = Change(mask, np.zeros_like(own), CLASSES, 1, prompt("box", (3, 3), (25, 25))).to(own) > 0
    assert after[neighbour | own].all()
    assert after.sum() <= (neighbour | own).sum() + 4


def test_the_centre_of_an_uneven_island_is_its_middle_too():
    island = disc(20, 8, 6) | disc(20, 32, 6)
    island[18:23, 8:32] = True
    mask, free = island.astype(np.uint8), np.zeros_like(island)
    assert not Change(mask, free, CLASSES, 1, prompt("remove", (20, 20))).whole_island().any()
    assert Change(mask, free, CLASSES, 1, prompt("remove", (20, 3))).whole_island() is None


def offering(*offers):
    """Stands in for SAM's decoder, which offers these masks, each with its trust."""
    logits = np.array([np.where(mask, 8, -8) for mask, _ in offers], np.float32)
    return lambda points, kinds, start: (logits, np.array([trust for _, trust in offers]))


BLANK = np.zeros((SIDE, SIDE), bool)
SPOT, LOBE, BRAIN = (disc(20, 20, radius) for radius in (4, 10, 19))


@pytest.mark.parametrize(("usual", "expected"), [(None, SPOT), (LOBE.mean(), LOBE), (BRAIN.mean(), BRAIN)])
def test_of_sams_offers_a_click_takes_one_of_a_size_that_is_usual_in_the_study(usual, expected):
    decode = offering((BRAIN, 0.6), (SPOT, 0.4), (LOBE, 0.5))
    found = Outliner(BLANK, [prompt("add", (20, 20))], None, usual).by_sam(decode, None)
    assert np.array_equal(found > 0, expected)


def test_where_every_offer_is_far_too_large_sam_is_given_a_box_of_the_usual_size():
    def decode(points, kinds, start):
        if TOP_LEFT not in kinds:
            return offering((BRAIN, 0.6))(points, kinds, start)
        return offering((disc(20, 20, (points[1, 0] - points[0, 0]) * SIDE / 2), 0.8))(points, kinds, start)

    found = Outliner(BLANK, [prompt("add", (20, 20))], None, SPOT.mean()).by_sam(decode, None)
    assert dice(found > 0, SPOT) > 0.9


def test_a_click_does_not_bring_back_what_was_just_removed_unless_it_is_aimed_there():
    def decode(points, kinds, start):
        return offering((disc(20, 30, 4) if OUTSIDE in kinds else BRAIN, 0.9))(points, kinds, start)

    def added(*place):
        return Outliner(BLANK, [prompt("remove", (20, 20)), prompt("add", place)], None).by_sam(decode, None) > 0

    assert np.array_equal(added(20, 30), disc(20, 30, 4))
    assert np.array_equal(added(20, 21), BRAIN)


def test_without_sam_a_click_does_not_leak_into_surroundings_of_nearly_its_shade():
    picture = 0.5 * BRAIN + 0.12 * disc(20, 20, 7)
    found = Outliner(BLANK, [prompt("add", (20, 20))], None).without_sam(lambda: picture[None])
    assert dice(found > 0, disc(20, 20, 7)) > 0.8


def test_without_sam_a_click_follows_the_models_doubt():
    sure, doubtful = disc(20, 12, 7), disc(20, 22, 7)
    logits = np.where(sure, 6, np.where(doubtful, -1, -8)).astype(np.float32)
    found = Outliner(sure, [prompt("add", (20, 24))], logits).without_sam(list) > 0
    assert dice(found, sure | doubtful) > 0.95


@given(st.integers(1, 900), st.integers(1, 900), st.data())
def test_a_view_holds_what_is_on_screen(rows, columns, data):
    (top, bottom), (left, right) = (sorted(data.draw(st.tuples(*[st.integers(0, n - 1)] * 2))) for n in (rows, columns))
    seen = Region(top, bottom + 1, left, right + 1)
    view = View.around(Picture("key", 0, (0,), (rows, columns), list), seen)
    assert Region.whole((rows, columns)).contains(view.region)
    assert view.region.contains(seen)
    assert view.side <= max(96, 4 * max(seen.shape))


@given(st.integers(0, 999))
def test_runs_give_the_mask_back(seed):
    mask = np.random.default_rng(seed).choice(np.array([0, 0, 1, 255], np.uint8), (5, 7))
    assert np.array_equal(from_runs(to_runs(mask), mask.shape), mask)
    with pytest.raises(UserError, match="7 × 6"):
        from_runs(to_runs(mask), (6, 7))


def test_brushing_costs_the_outline_that_is_wrong_and_no_more():
    true, blank = disc(20, 20, 10), np.zeros((SIDE, SIDE), bool)
    whole = brushing(blank, true)
    assert (whole.strokes, whole.path) == (1, pytest.approx(2 * np.pi * 10, rel=0.15))
    assert brushing(disc(20, 21, 10), true) == Effort()
    assert brushing(true | disc(3, 3, 2), true) == Effort(strokes=1)
    assert 0.3 < brushing(true & (np.arange(SIDE) < 20), true).path / whole.path < 0.6


def clicked(bench, kind, *points, seen=None, on=None, earlier=()):
    study = bench.study
    case = study.images.find("a").on_disk()
    canvas = Canvas(case, study.images.picture(case, 0), seen)
    blank = np.zeros(canvas.picture.shape, np.uint8)
    study.clicks.prepare(canvas, wait=True)
    prompts = [*earlier, prompt(kind, *points)]
    return study.clicks.answer(canvas, blank if on is None else on, blank > 0, study.classes.current, 1, prompts)


def holding(bench, picture, **conf):
    shades = picture * 200 + np.random.default_rng(0).normal(300, 15, picture.shape)
    save(bench.images / "a.nii.gz", shades.T[::-1, ::-1, None].astype(np.int16))
    return bench.open(labels="organ", **conf)


def test_without_weights_a_click_says_so_and_follows_the_shades(bench, tmp_path, caplog):
    holding(bench, disc(12, 25, 8), weights=tmp_path)
    found = clicked(bench, "add", (12, 25))
    assert dice(found.mask > 0, disc(12, 25, 8)) > 0.85
    assert "could not be loaded" in found.note
    assert "sam2.1-hiera-tiny/config.json" in caplog.text


def test_remove_in_the_middle_of_what_a_click_has_just_added_takes_all_of_it(bench):
    holding(bench, disc(20, 20, 12), sam=False)
    added = clicked(bench, "add", (16, 22)).mask
    removed = clicked(bench, "remove", (20, 20), on=added, earlier=[prompt("add", (16, 22))])
    assert added.sum() > 300
    assert not removed.mask.any()


def test_a_click_takes_the_size_that_the_studys_labels_have(bench):
    spot, patch = disc(20, 20, 4), disc(20, 20, 9)
    save(bench.images / "b.nii.gz", np.random.default_rng(1).integers(0, 99, (SIDE, SIDE, 3), np.int16))
    holding(bench, 8 * disc(33, 33, 5) + 4 * patch + spot, sam=False)
    assert dice(clicked(bench, "add", (20, 20)).mask > 0, patch) > 0.8
    for index in range(3):
        bench.answer("b", index, disc(10, 10, 3.5).astype(np.uint8))
    assert dice(clicked(bench, "add", (20, 20)).mask > 0, spot) > 0.8


def test_sam_outlines_a_click_a_box_and_a_speck_that_is_zoomed_in_on(bench):
    needs.weights(hub.SAM)
    organ, speck = disc(150, 300, 70, 512), disc(400, 100, 4, 512)
    holding(bench, organ | speck)
    found = clicked(bench, "add", (150, 300))
    assert found.note is None
    assert dice(found.mask > 0, organ) > 0.95
    assert dice(clicked(bench, "box", (70, 220), (230, 380)).mask > 0, organ) > 0.95
    assert dice(clicked(bench, "add", (400, 100), seen=Region(380, 420, 80, 120)).mask > 0, speck) > 0.85


def test_once_a_label_shows_that_slices_are_crowded_only_a_region_is_asked_for(bench):
    rows, columns = np.indices((256, 256))
    cells = (np.hypot(rows % 16 - 8, columns % 16 - 8) < 5) & (columns < 128)
    for name in "ab":
        save(bench.images / f"{name}.nii.gz", (cells[..., None] * 100 + ord(name)).astype(np.int16))
    bench.open(labels="cell")
    first, second = (bench.study.images.find(bench.ask().id) for _ in range(2))
    assert bench.study.assignments.requested_part(second, 0) is None
    bench.answer(first.assignment.id, 0, cells.astype(np.uint8))
    region = bench.study.assignments.requested_part(second, 0)
    assert 10 <= ndimage.label(cells[region.pixels])[1] <= 40
    own = bench.study.assignments.open_slice(second, 0, Holder("ann"))
    assert bench.study.assignments.requested_part(bench.study.images.find(own.id), 0) is None
