from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.losses import DiceLoss

from nextslice.errors import UserError
from nextslice.images.formats.files import read_file
from nextslice.images.grid import Grid
from nextslice.images.intensity import Intensity
from nextslice.images.slicing import Slicing
from nextslice.images.summary import intensities
from nextslice.model.inference.model import Model, ModelCard, ModelClass, scan_for
from nextslice.model.inference.plan import Box, Plan
from nextslice.model.inference.prediction import MAX_BLEND, NetworkInputs, Scan, blended
from nextslice.model.networks.devices import fitting_memory
from nextslice.model.networks.unet import UNet, UNetArchitecture
from nextslice.model.training.augment import Augmentation, augment, drawn
from nextslice.model.training.counts import segmentation_counts
from nextslice.model.training.examples import Batch, Example, Target
from nextslice.model.training.losses import LOSSES
from nextslice.model.training.muon import orthogonalised
from nextslice.model.training.recipes import recipe_for
from nextslice.model.training.trainer import train
from tests.helpers import AFFINE, ORIENTATIONS, reoriented, save

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
MR = (Intensity(low=0, high=900, mean=200, std=150),)
SMALL = UNetArchitecture(width=8, levels=3, convolutions=1)


def slicing(rows, columns, spacing=1.0):
    return Slicing.of(Grid.of((rows, columns, 3), np.diag([spacing, spacing, 9, 1])), 2)


def test_the_plan_keeps_small_slices_as_they_are_and_shrinks_large_ones():
    small = Plan.of([slicing(35, 50)], [MR], max_size=128)
    assert (small.size, small.spacing_mm, small.intensity) == ((48, 64), (1, 1), None)
    large = Plan.of([slicing(256, 256, 1.25)], [MR], max_size=128)
    assert (large.size, large.spacing_mm) == ((128, 128), (2.5, 2.5))


def test_an_outsized_slice_is_shrunk_not_cut():
    plan = Plan.of([slicing(32, 32)] * 20 + [slicing(400, 200)], [MR] * 21, max_size=128)
    box = plan.box(slicing(400, 200))
    assert (plan.size, box.height, box.width) == ((32, 32), 32, 16)


def test_hounsfield_units_keep_their_meaning_across_a_pool():
    scans = [(Intensity(low=-1000, high=400, mean=mean, std=400),) for mean in (-700, -300)]
    plan = Plan.of([slicing(32, 32)] * 2, scans, max_size=128)
    water = [plan.prepare(np.zeros((1, 1, 32, 32)), own, plan.box(slicing(32, 32))) for own in scans]
    assert torch.equal(*water)


def test_the_papers_network_has_its_size():
    network = UNet(recipe_for("paper", gpu=True).architecture, channels=1, classes=1).to("meta")
    assert network(torch.zeros(1, 1, 320, 320, device="meta")).bottleneck.numel() == 819_200
    assert 1e6 < sum(parameter.numel() for parameter in network.parameters()) < 5e6


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_tuning_changes_no_output(recipe):
    network, images = UNet(recipe_for(recipe, gpu=False).architecture, channels=2, classes=2), torch.randn(3, 2, 32, 48)
    network(images * 3 + 1)
    torch.testing.assert_close(network.for_inference()(images), network.eval()(images), atol=1e-4, rtol=1e-4)


def batch_of(labels, classes, answered=None):
    coverage = torch.nn.functional.one_hot(labels, classes + 1).permute(0, 3, 1, 2).float()
    return Batch(
        labels[:, None].float(), coverage, torch.tensor([answered or [True] * classes] * len(labels))[..., None, None]
    )


def test_the_papers_losses_match_their_formulas():
    torch.manual_seed(0)
    labels, score = torch.randint(2, (3, 8, 8)), torch.randn(3, 1, 8, 8)
    logits, truth = torch.cat([score * 0, score], 1), labels[:, None].float()
    dice = 1 - DiceLoss(sigmoid=True, smooth_nr=1, smooth_dr=1, reduction="none")(score, truth)
    bce = torch.nn.functional.binary_cross_entropy_with_logits(score, truth)
    torch.testing.assert_close(LOSSES["dice-bce"](logits, batch_of(labels, 1)), 1 - dice.mean() + bce / 2)
    torch.testing.assert_close(LOSSES["focal-dice"](logits, batch_of(labels, 1)), 1 - (dice**3).mean())


@pytest.mark.parametrize("loss", LOSSES.values())
def test_losses_ignore_padding_and_classes_that_were_not_answered_for(loss):
    batch = batch_of(torch.eye(4).long()[None], 2, answered=[True, False])
    batch.coverage[..., 3] = 0
    logits = torch.randn(1, 3, 4, 4)
    other = logits.clone()
    other[..., 3] = torch.randn(3, 4)
    torch.testing.assert_close(loss(logits, batch), loss(other, batch))
    assert loss(logits[:, [1, 0, 2]], batch) != loss(logits, batch)
    other[:, 2] = 30  # the unknown class may be anywhere, also inside the known one
    assert loss(other, batch) < 1e-3


@pytest.mark.parametrize("logit", [-5, -15, -40])
def test_a_small_class_is_pulled_up_as_hard_however_far_it_has_sunk(logit):
    labels = torch.zeros(1, 128, 128).long()
    labels[0, :3, :3] = 1
    logits = torch.zeros(1, 2, 128, 128)
    logits[:, 1] = logit
    LOSSES["dice-ce"](logits.requires_grad_(), batch_of(labels, 1)).backward()
    assert logits.grad[0, 1, :3, :3].sum() == pytest.approx(-0.5, abs=0.02)


def patches(example, count, patch=None, **limits):
    examples, changes = drawn([example] * count, Augmentation(**limits), patch, np.random.default_rng(0), CPU)
    return augment(Batch.of(examples, classes=1, device=CPU), changes)


def bright(mask):
    return Example(100.0 * mask[None], Target.of(mask, {1}, Plan(mask.shape, (1, 1), 1, None), Box(0, 0, *mask.shape)))


@pytest.mark.parametrize("loss", LOSSES.values())
def test_nothing_outside_a_labelled_box_reaches_the_loss_also_after_augmentation(loss):
    plan, box = Plan(size=(32, 32), spacing_mm=(1, 1), channels=1, intensity=None), np.zeros((32, 32), bool)
    box[4:20, 8:24] = True
    target = Target.of((box & (np.arange(32) < 16)).astype(np.uint8), set(), plan, Box(0, 0, 32, 32), {1: box})
    batch = patches(Example(100 * box[None], target), 4)
    logits = torch.randn(4, 2, 32, 32, requires_grad=True)
    loss(logits, batch).backward()
    assert logits.grad[:, 1][batch.images[:, 0].abs() < 0.6].abs().max() < 1e-9
    assert logits.grad[:, 1][batch.images[:, 0] > 50].ne(0).float().mean() > 0.8


@given(mirrored=st.tuples(st.booleans(), st.booleans()))
def test_augmentation_moves_image_and_label_together_and_mirrors_only_as_allowed(mirrored):
    mask = np.zeros((48, 64), np.uint8)
    mask[8:14, 12:20] = 1
    moved = patches(bright(mask), 64, mirrored=mirrored)
    inside = moved.coverage[:, 1]
    assert (moved.images[:, 0][inside > 0.9] > 50).all()
    assert (moved.images[:, 0][inside < 0.1] < 50).all()
    assert (bool(inside[:, 28:].any()), bool(inside[:, :, 36:].any())) == mirrored


@pytest.mark.parametrize("shape", [(64, 72), (400, 300)], ids=["batched whole", "cropped first"])
def test_patches_are_mostly_cut_around_even_a_tiny_structure_and_keep_its_size(shape):
    mask = np.zeros(shape, np.uint8)
    mask[-14:-8, 10:16] = 1
    cut = patches(bright(mask), 200, patch=32)
    areas = cut.coverage[:, 1].sum((1, 2))
    assert cut.images.shape == (200, 1, 32, 32)
    assert 0.55 < (areas > 0).float().mean() < 0.85
    assert areas[areas > 0].median() == pytest.approx(36, rel=0.1)
    assert (cut.images[:, 0][cut.coverage[:, 1] > 0.9] > 50).all()
    assert cut.coverage.sum(dim=1).mean() > 0.85


def test_blending_drops_a_lone_doubtful_finding_and_keeps_a_sure_one():
    p = torch.tensor([0.001, 0.7, 0.001, 0.001, 0.999, 0.001, 0.001])
    logits = torch.stack([1 - p, p], dim=1).log()[:, :, None, None]
    whole = torch.stack(list(blended([logits], MAX_BLEND)))
    assert [int(one.argmax()) for one in whole] == [0, 0, 0, 0, 1, 0, 0]
    for size in (1, 2, 3):
        torch.testing.assert_close(torch.stack(list(blended(logits.split(size), MAX_BLEND))), whole)
    torch.testing.assert_close(next(blended([logits[:1]], MAX_BLEND)), logits[0])


@pytest.mark.usefixtures("float32")
def test_muons_update_keeps_a_gradients_directions_and_evens_out_their_sizes():
    left, _, right = torch.linalg.svd(torch.randn(8, 72), full_matrices=False)
    sizes = left.T @ orthogonalised(left * torch.logspace(0, -1.5, 8) @ right) @ right.T
    torch.testing.assert_close(sizes, sizes.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < sizes.diag().min() <= sizes.diag().max() < 1.3


@pytest.fixture(scope="module", params=DEVICES)
def learnt(request, tmp_path_factory):
    """A model that has learnt bright boxes on a grid coarser than the image's."""
    mask = np.zeros((60, 44, 5), np.uint8)
    for index in range(5):
        mask[6 + 5 * index : 26 + 5 * index, 4:20, index] = 1
    voxels = (mask * 100 + np.random.default_rng(0).normal(0, 5, mask.shape)).astype(np.float32)
    image = read_file(save(tmp_path_factory.mktemp("boxes") / "a.nii", voxels))
    cut = Slicing.of(image.layout.grid, 2)
    plan = Plan.of([cut], [intensities(image)], max_size=32)
    inputs = NetworkInputs(plan, Scan(image.voxels, cut))[:].numpy()
    examples = [
        Example(x, Target.of(y, {1}, plan, plan.box(cut))) for x, y in zip(inputs, cut.stack(mask), strict=True)
    ]
    start = Model.new(
        ModelCard(architecture=SMALL, plan=plan, classes=[ModelClass(id="box", name="box", value=1)]),
        seed=0,
        device=torch.device(request.param),
    )
    recipe = recipe_for("default", gpu=False).model_copy(update={"steps": 120, "learning_rate": 0.02})
    network, _ = train(start.network, examples, recipe, seed=[0], first=True, progress=lambda done, total: None)
    return Model(start.card, network), voxels, mask, examples


@given(orientation=st.sampled_from(ORIENTATIONS))
def test_predictions_lie_on_the_images_own_grid_and_agree_in_the_world(learnt, tmp_path, orientation):
    model, voxels, mask, _ = learnt
    image = read_file(save(tmp_path / "turned.nii", *reoriented(voxels, AFFINE, orientation)))
    predicted, true = (
        model.segmenter().mask(scan_for(model.card.plan, image, image.layout.grid.slicing_axis("axial"))),
        reoriented(mask, AFFINE, orientation)[0],
    )
    assert 2 * np.sum(predicted & true) / (predicted.sum() + true.sum()) > 0.93


@given(first=st.integers(0, 4), count=st.integers(1, 5))
def test_a_run_of_slices_is_predicted_as_in_the_whole_volume(learnt, first, count):
    model, voxels, _, _ = learnt
    segmenter = replace(model.segmenter(), blends_slices=True)
    scan, stop = Scan(voxels[None], Slicing.of(Grid.of(voxels.shape, np.eye(4)), 2)), min(5, first + count)
    torch.testing.assert_close(
        list(segmenter.logits(scan, first, stop)), list(segmenter.logits(scan))[first:stop], atol=1e-3, rtol=0
    )


def test_a_checkpoint_carries_everything(learnt, tmp_path):
    model, _, _, examples = learnt
    model.save(tmp_path / "model.safetensors")
    loaded = Model.load(tmp_path / "model.safetensors", CPU)
    assert loaded.card == model.card
    assert segmentation_counts(loaded.network, examples).dice == pytest.approx(
        segmentation_counts(model.network, examples).dice, abs=1e-3
    )


def test_a_pickle_is_not_a_checkpoint(tmp_path):
    torch.save({"weight": torch.zeros(1)}, tmp_path / "model.pt")
    with pytest.raises(UserError, match="safetensors"):
        Model.load(tmp_path / "model.pt", CPU)


def test_the_papers_start_ends_early_and_its_rounds_are_ten_epochs(learnt):
    model, _, _, examples = learnt
    for first, expected in ((True, 2), (False, 20)):
        steps = []
        train(
            model.network,
            examples,
            recipe_for("paper", gpu=False),
            seed=[0],
            first=first,
            progress=lambda done, _, steps=steps: steps.append(done),
        )
        assert steps[-1] == expected


def test_a_model_that_diverges_is_not_returned(learnt):
    model, _, _, examples = learnt
    broken = [Example(np.full_like(examples[0].image, np.nan), examples[0].target)]
    with pytest.raises(UserError, match="NaN"):
        train(model.network, broken, recipe_for("paper", gpu=False), seed=[0], first=False, progress=lambda *_: None)


def test_running_out_of_memory_halves_the_batch():
    def work(batch, fits=3):
        if batch > fits:
            raise torch.OutOfMemoryError
        return batch

    assert fitting_memory(work, 16) == 2
    with pytest.raises(UserError, match="out of memory"):
        fitting_memory(lambda batch: work(batch, fits=0), 16)
