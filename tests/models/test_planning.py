from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from nextslice.errors import UserError
from nextslice.images.grid import Grid
from nextslice.images.intensity import Intensity
from nextslice.images.slicing import Slicing
from nextslice.model.inference.plan import Box, Plan
from nextslice.model.networks import imagenet
from nextslice.model.networks.convnext import ENCODER
from nextslice.model.networks.unet import UNet, UNetArchitecture
from nextslice.model.scoring.forward import measure
from nextslice.model.training import planning
from nextslice.model.training.counts import segmentation_counts
from nextslice.model.training.ct_window import tissues_in
from nextslice.model.training.examples import Example, Target
from nextslice.model.training.recipes import recipe_for
from nextslice.model.training.shapes import shapes_in
from nextslice.model.training.trainer import Trainer
from nextslice.rounds.worker.design import Designer
from nextslice.rounds.worker.measurer import Measurer
from nextslice.rounds.worker.trial import after_trial, is_clearly_better

RNG = np.random.default_rng(0)


def disc(side, radius, row=0.5, column=0.5):
    rows, columns = np.mgrid[:side, :side] + 0.5
    return (np.hypot(rows - row * side, columns - column * side) < radius).astype(np.uint8)


def evidence(masks, *, images=40, depth=1, spacing=1.0, ramp=0.0):
    slicing = Slicing.of(Grid.of((*masks[0].shape, depth), np.diag([spacing, spacing, 3, 1])), 2)
    thumbnails = RNG.normal(size=(images * depth, 4, 4)) + ramp * np.arange(4)
    return planning.Evidence(
        [slicing] * images,
        [[Intensity(0, 1000, 300, 100)]] * images,
        thumbnails.reshape(-1, 16),
        [shapes_in(mask, slicing.spacing_mm) for mask in masks],
        ["organ", "lesion"],
        ["axial"] * images * (depth > 1),
    )


def plan(found):
    return planning.plan_for(found, recipe_for("default", gpu=False))


@given(radius=st.floats(3, 40), spacing=st.floats(0.2, 5))
def test_a_discs_thickness_is_its_radius(radius, spacing):
    assert shapes_in(disc(96, radius), (spacing,) * 2)[1].thickness_mm == pytest.approx(radius * spacing, rel=0.2)


def test_the_thinnest_class_decides_the_resolution():
    organ, lesion = disc(512, 100), disc(512, 3)
    assert plan(evidence([organ] * 8, spacing=0.7)).size == (128, 128)
    assert plan(evidence([organ * 0], spacing=0.7)).size == (128, 128)
    fine = evidence([organ] * 7 + [organ + lesion], spacing=0.7)
    assert plan(fine).spacing_mm == pytest.approx((0.7, 0.7))
    assert "lesion" in planning.resolution_in_words(fine, plan(fine))


def test_a_pool_that_would_fill_the_disk_keeps_a_coarser_grid():
    found = evidence([disc(512, 3)], images=200, depth=500)
    assert 128 < plan(found).size[0] <= 224


def test_frames_are_mirrored_only_along_an_axis_without_a_direction():
    anywhere = [disc(32, 4, *place) for place in [(0.3, 0.3), (0.3, 0.7), (0.7, 0.3), (0.7, 0.7)] * 2]
    assert planning.mirroring_for(evidence(anywhere)) == (True, True)
    assert planning.mirroring_for(evidence(anywhere, ramp=2)) == (True, False)
    assert planning.mirroring_for(evidence(anywhere, depth=5)) == (False, False)
    assert planning.mirroring_for(evidence(anywhere[:2])) == (False, False)  # too few to tell
    # A left and a right structure, close together wherever they are.
    pairs = [mask + 2 * np.roll(mask, 2, axis=0) * (mask == 0) for mask in anywhere]
    pairs = [np.flip(mask, 1) if number % 2 else mask for number, mask in enumerate(pairs)]
    assert not planning.mirroring_for(evidence(pairs))[0]
    assert not planning.mirroring_for(evidence([mask for mask in anywhere if mask[:16].any()]))[0]


def test_a_ct_is_seen_in_a_window_that_follows_the_labelled_tissue():
    organ, lesion = disc(64, 25), disc(64, 6)
    values = np.where(organ, 100, -1000) - 30 * lesion + RNG.normal(0, 10, organ.shape)
    scan = replace(evidence([organ + lesion]), intensities=[[Intensity(-1000, 1200, -500, 550)]] * 40)
    labelled = replace(scan, tissues=[tissues_in(values, organ + lesion)])
    [before], [after] = plan(scan).intensity, plan(labelled).intensity
    assert abs(after.mean - 85) < 10
    assert after.std < before.std / 5
    assert not plan(scan).resembles(plan(labelled))
    [with_bone] = plan(replace(scan, tissues=[*labelled.tissues, {3: (300, 1400)}])).intensity
    assert with_bone.high > 1400 > after.high


def test_mixed_planes_are_named():
    assert "2 axial, 1 sagittal" in planning.planes_in_words(["axial", "sagittal", "axial"])


def test_a_small_slice_on_a_large_grid_is_scored_in_its_own_window_and_keeps_its_row():
    grid, sizes = Plan((400, 304), (1, 1), 1, None), []
    network = UNet(UNetArchitecture(width=4, levels=2, convolutions=1), channels=1, classes=1).eval()
    network.register_forward_pre_hook(lambda module, inputs: sizes.append(tuple(inputs[0].shape[2:])))
    boxes = [Box(150, 100, 100, 104), Box(0, 0, 400, 304), Box(170, 122, 60, 60)]
    images = [grid.resample(torch.randn(1, 1, 50, 50), box)[0].numpy() for box in boxes]
    found = measure(network, images, boxes, ["area"])["area"][:, 0]
    assert sorted(set(sizes)) == [(128, 128), (400, 304)]
    whole = network(torch.from_numpy(np.stack(images))).logits.detach().softmax(dim=1)[:, 1]
    assert found == pytest.approx([float(box.crop(p).sum()) for box, p in zip(boxes, whole, strict=True)], rel=0.02)
    targets = [Target.of(np.ones((9, 9), np.uint8), {1}, grid, box) for box in boxes]
    counts = segmentation_counts(network, list(map(Example, images, targets)))
    assert counts.true[:, 0] == pytest.approx([box.height * box.width for box in boxes])


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("weights"), ENCODER
    save_file(imagenet.untrained(name).state_dict(), folder / f"{name}.safetensors")
    return folder


def start(bench, found, previous=None, **conf):
    bench.open(labels="organ,lesion", **conf)
    return Designer(bench.setup).start(previous, found, bench.store.labels.classes)


@pytest.mark.parametrize(
    ("channels", "has_scans", "is_frozen"), [(3, False, True), (3, True, False), (1, False, False)]
)
def test_early_layers_are_frozen_only_for_colour_photographs(bench, weights, channels, has_scans, is_frozen):
    own = [Intensity(low=0, high=255, mean=60 + 30 * channel, std=40) for channel in range(channels)]
    found = replace(evidence([disc(128, 30)]), intensities=[own] * 40, has_scans=has_scans)
    begun = start(bench, found, imagenet_weights=weights, device="cpu")
    Trainer(begun.model.network, begun.recipe, steps=1)
    assert any(each.requires_grad for each in begun.model.network.early_parameters()) != is_frozen


def test_a_study_begins_from_pretrained_weights_and_keeps_them_when_its_grid_changes(bench, weights):
    large = evidence([disc(512, 100)] * 8)
    first = start(bench, large, imagenet_weights=weights)
    assert "ImageNet" in first.model.card.choices["network"]
    later = start(bench, replace(large, labels=evidence([disc(512, 5)]).labels), first.model)
    assert (later.is_new, later.has_new_grid) == (False, True)
    assert [(each.recipe.patch, each.recipe.slices_per_step) for each in (first, later)] == [(128, 8), (256, 2)]
    assert later.model.network is first.model.network
    assert later.model.card.plan.size == (512, 512) > first.model.card.plan.size
    assert later.model.card.choices["network"] == first.model.card.choices["network"]


@pytest.mark.parametrize(("steps", "winner"), [(40, "unet"), (1, "convnext")])
def test_new_labels_decide_once_whether_the_pretrained_network_stays(bench, weights, steps, winner):
    found = evidence([disc(96, 30)] * 8)
    first = start(bench, found, imagenet_weights=weights, max_size=32)
    later = Designer(bench.setup).start(first.model, found, bench.store.labels.classes)
    rival, grid = later.rival(), later.model.card.plan
    later = replace(later, rival=lambda: replace(rival, recipe=rival.recipe.model_copy(update={"steps": steps})))
    masks = [disc(32, 4 + number % 5, 0.3 + number / 80) for number in range(32)]
    examples = [
        Example(mask[None].astype(np.float16), Target.of(mask, {1, 2}, grid, Box(0, 0, 32, 32))) for mask in masks
    ]

    def tried(learnt):
        review = SimpleNamespace(training=dict(enumerate(examples)), unseen=range(learnt, 32), for_testing=list)
        return after_trial(later, review, seed=0, progress=lambda done, total: None)

    assert tried(23) is later
    assert tried(28) is later
    model = tried(24).model
    assert model.card.architecture.network == winner
    assert "On 8 new labels" in model.card.choices["network"]
    after = Designer(bench.setup).start(model, found, bench.store.labels.classes)
    assert (after.rival, after.is_new) == (None, False)
    assert after.model.card.choices["network"] == model.card.choices["network"]


def test_a_lead_that_one_slice_makes_does_not_change_the_network():
    assert not is_clearly_better(np.array([0.8, 0.8, 0.8, 0.8, 0.9]), np.array([0.8, 0.8, 0.8, 0.8, 0]))
    assert not is_clearly_better(np.full(5, 0.84), np.full(5, 0.8))
    assert is_clearly_better(np.full(5, 0.9), np.array([0.8, 0.7, 0.8, 0.8, 0.75]))


@pytest.mark.parametrize("wrong", [None, "other.safetensors", "convnext_atto.d2_in1k/model.safetensors"])
def test_without_the_weights_it_trains_from_scratch_and_says_so(bench, tmp_path, wrong, caplog):
    (tmp_path / "convnext_atto.d2_in1k").mkdir()
    if wrong:
        save_file({"conv1.weight": torch.zeros(64, 3, 7, 7)}, tmp_path / wrong)
    conf = {"imagenet_weights": tmp_path / wrong if wrong == "other.safetensors" else tmp_path}
    card = start(bench, evidence([disc(512, 100)]), **conf).model.card
    assert card.architecture.network == "unet"
    assert "could not be loaded" in card.choices["network"]
    assert "imagenet_weights" in caplog.text
    with pytest.raises(UserError, match="could not be loaded"):
        start(bench, evidence([disc(512, 100)]), network="convnext", **conf)


def test_the_settings_overrule_the_rules(bench, weights):
    thin = evidence([disc(512, 3)])
    card = start(bench, thin, width=8, max_size=64, imagenet_weights=weights).model.card
    assert (card.architecture.network, card.architecture.width, card.plan.size) == ("unet", 8, (64, 64))
    with pytest.raises(UserError, match="no network of the paper recipe"):
        bench.open(recipe="paper", network="convnext")


def test_the_estimate_and_the_scoring_share_one_pass():
    images, box, seen = RNG.normal(size=(6, 1, 32, 32)).astype(np.float16), Box(0, 0, 32, 32), []
    slices = SimpleNamespace(with_boxes=lambda rows: (seen.extend(rows) or list(images[rows]), [box] * len(rows)))
    network = UNet(UNetArchitecture(width=4, levels=2, convolutions=1), channels=1, classes=1)
    measurer = Measurer(SimpleNamespace(network=network), slices, ["doubt"])
    assert len(measurer.sample([4, 1, 0], ["variance"])["variance"]) == 3
    found = measurer.score([1, 2, 3, 4, 5], ["doubt"], lambda *_: None)["doubt"]
    assert sorted(seen) == list(range(6))
    expected = measure(network.for_inference(), list(images[1:]), [box] * 5, ["doubt"])["doubt"]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-7)
