"""What holds under any reading of the paper's formulas, and each baseline's defining behaviour."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from nextslice.deal import gcn, vae
from nextslice.deal.campus import Campus, above_knee, pseudo_labelled
from nextslice.deal.cams import CamMaker
from nextslice.deal.classifier import ClassifierCard, threshold, train_classifier
from nextslice.deal.discrepancy import train_decoders
from nextslice.deal.feature_maps import FeatureMaps
from nextslice.deal.field_of_view import borders, common_field_of_view
from nextslice.deal.frames import LEVELS, STANDARD, Frame, WeakLabelDataset
from nextslice.deal.measures import Measures, ThreeDecoders, dice_distance, measure
from nextslice.deal.recipe import PAPER_CAMS, TUNED_CAMS, deal_recipe, segmenter_recipe
from nextslice.deal.settings import DealSettings
from nextslice.images.intensity import Intensity
from nextslice.methods import stored_serving
from nextslice.model.inference.forward import stacked
from nextslice.model.inference.model import Model, ModelCard, ModelClass
from nextslice.model.inference.plan import IMAGENET_SCALE, Box, Plan
from nextslice.model.networks import resunet
from nextslice.model.quick.encoder import Encoder
from nextslice.model.training.examples import Example, Target
from nextslice.model.training.trainer import train
from nextslice.offline.export.bundle import write_bundle
from nextslice.strategies import Pool
from tests.deal.frames import SIDE, frame, write_frames

STRATEGIES = DealSettings.known_strategies()

CPU, BOX = torch.device("cpu"), Box(0, 0, SIDE, SIDE)
PLAN = Plan(size=(SIDE, SIDE), spacing_mm=(1, 1), channels=3, intensity=IMAGENET_SCALE, stretch=True)
SETTINGS = DealSettings(recipe="deal")
RECIPE, DEAL = segmenter_recipe(SETTINGS, gpu=False).model_copy(update={"steps": 50}), deal_recipe(SETTINGS, gpu=False)


def quietly(done, total):
    pass


def made(seed, bleeds):
    pixels, blot = frame(seed, bleeds=bleeds)
    return PLAN.prepare(np.moveaxis(pixels, -1, 0)[None], (), BOX)[0].numpy(), blot


def nested(blot):
    return (
        ndimage.binary_dilation(blot, iterations=2).astype(np.uint8) + blot + ndimage.binary_erosion(blot, iterations=2)
    )


@pytest.fixture(scope="module")
def frames():
    bleeding = [Frame(image, True, cam=nested(blot)) for image, blot in (made(seed, True) for seed in range(16))]
    return bleeding + [Frame(made(seed, False)[0], False) for seed in range(16)]


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    write_frames(folder := tmp_path_factory.mktemp("weights"), 0)
    return folder


@pytest.fixture(scope="module", params=[RECIPE, RECIPE.pretrained], ids=lambda recipe: recipe.architecture.network)
def segmenter(frames, request):
    start = Model.new(
        ModelCard(architecture=request.param.architecture, plan=PLAN, classes=[ModelClass(id="a", name="a", value=1)]),
        seed=0,
        device=CPU,
    )
    lesson = WeakLabelDataset(frames, DEAL, None, np.random.default_rng(0))
    return train(start.network, lesson, RECIPE, seed=[0], first=True, progress=quietly)[0].for_inference()


@pytest.mark.parametrize(
    "recipe",
    [TUNED_CAMS, PAPER_CAMS, TUNED_CAMS.model_copy(update={"scaling": "probability"})],
    ids=["tuned", "paper", "stored by 0.2.0"],
)
def test_the_cam_finds_the_blot_and_the_classifier_cannot_see_the_border(frames, weights, recipe):
    small = {"steps": 60, "network": resunet.ENCODER, "stages": 1, "learning_rate": 3e-3}
    card = ClassifierCard(recipe=recipe.model_copy(update=small), plan=PLAN, classes=("a", "b", "c"))
    images, classes = [each.image for each in frames], ["a"] * 16 + ["b", "c"] * 8
    classifier = train_classifier(card, images, classes, imagenet_weights=weights, seed=0, device=CPU, progress=quietly)
    features = None
    encoder = Encoder(weights, CPU)

    def patches_of(image):
        return encoder.encode(image, [Intensity(-2.2, 2.7, 0, 1)] * 3).over_whole(image.shape[1:])

    if recipe.scaling == "features":
        features = FeatureMaps(PLAN, classifier.field)
        features.fit(images, lambda row: patches_of(images[row]), np.arange(32) < 16, np.random.default_rng(0), quietly)

    image, blot = made(99, True)
    heat = CamMaker(classifier, features)(stacked([image], CPU), [patches_of(image)])[0].numpy()
    assert heat.max() == 1
    assert heat[blot].mean() > heat[~blot].mean() + 0.3
    other_border = np.where(frame(0, bleeds=True)[0].any(axis=-1), image, made(0, False)[0])
    assert not np.array_equal(other_border, image)
    assert torch.equal(*(classifier(stacked([each], CPU)) for each in (image, other_border)))


def test_dark_tissue_is_no_border():
    """An ultrasound fades to black with depth, and a cyst in it is black too."""
    plan, (y, x) = replace(PLAN, size=(96, 96), channels=1, intensity=None), np.indices((96, 96))
    scan = np.clip(1 - y / 70, 0, 1) * (np.hypot(y - 25, x - 48) > 8)
    assert common_field_of_view([scan[None]] * 4, plan).all()
    corner = y + x < 20
    assert np.array_equal(borders(torch.from_numpy(scan * ~corner)[None, None])[0], corner)


@pytest.mark.parametrize(("held_back", "share"), [(10, 1 / 11), (24, 0.08), (99, 0.08)])
def test_the_threshold_lets_few_new_normal_frames_pass(held_back, share):
    logits = np.random.default_rng(0).normal(5, 1, (4000, 1 + held_back))
    assert np.mean([row[0] > threshold(row[1:].tolist()) for row in logits]) == pytest.approx(share, abs=0.015)
    assert threshold([]) == threshold([-3.0] * held_back) == 0


@pytest.mark.parametrize(("holds_back", "left_out"), [(True, 10), (False, 0)])
def test_normal_frames_are_held_back_only_for_a_threshold(weights, holds_back, left_out):
    class Counted(list):
        def __getitem__(self, row):
            read.update([] if isinstance(row, slice) or steps == [recipe.steps] else [row])
            return super().__getitem__(row)

    def count(done, total):
        steps[:] = [done]

    read, steps = set(), []
    recipe = PAPER_CAMS.model_copy(update={"steps": 30, "network": resunet.ENCODER, "stages": 0})
    card = ClassifierCard(recipe=recipe, plan=PLAN, classes=("a", "b"), holds_back=holds_back)
    images = Counted(made(seed, seed < 4)[0] for seed in range(24))
    train_classifier(card, images, ["a"] * 4 + ["b"] * 20, imagenet_weights=weights, seed=0, device=CPU, progress=count)
    assert len(images) - len(read) == left_out


def test_the_gate_stops_normal_frames_in_the_checkpoint_and_the_bundle(frames, weights, tmp_path):
    card = ClassifierCard(recipe=TUNED_CAMS.model_copy(update={"steps": 60}), plan=PLAN, classes=("a", "b"))
    images = [each.image for each in frames] + [made(seed, False)[0] for seed in range(16, 40)]
    options = {"imagenet_weights": weights, "seed": 0, "device": CPU, "progress": quietly}
    gate = train_classifier(card, images, ["a"] * 16 + ["b"] * 40, **options)
    about = ModelCard(architecture=RECIPE.architecture, plan=PLAN, classes=[ModelClass(id="a", name="a", value=1)])
    network = Model.new(about, seed=0, device=CPU).network
    torch.nn.init.constant_(network.decoder.head.bias, 100)  # it marks every frame
    Model(about, network, gate.as_gate.as_extras()).save(tmp_path / "model.safetensors")
    write_bundle(model := Model.load(tmp_path / "model.safetensors", CPU), "", tmp_path / "bundle")

    unseen = stacked([made(seed, bleeds)[0] for bleeds in (True, False) for seed in range(100, 120)], CPU)
    marked = stored_serving(model).for_any_image.network(unseen).logits.argmax(dim=1).any(dim=(1, 2))
    assert marked[:20].sum() >= 18
    assert marked[20:].sum() <= 2
    traced = torch.export.load(tmp_path / "bundle/models/model.pt2").module()
    assert torch.equal(traced(unseen).argmax(dim=1).any(dim=(1, 2)), marked)
    assert stored_serving(model).plain.network(unseen).logits.argmax(dim=1).all()


def test_steps_2_and_3_leave_the_standard_prediction_and_bracket_it(frames, segmenter):
    images, encodings = stacked([each.image for each in frames], CPU), []
    before = ThreeDecoders(segmenter, None)(images)[0][:, STANDARD]
    with segmenter.encoder.register_forward_hook(lambda module, given, made: encodings.append(made[-1])):
        decoders = train_decoders(segmenter, frames, RECIPE, steps=30, rng=np.random.default_rng(0), progress=quietly)
        assert len(encodings) == 30
        assert not any(features.requires_grad for features in encodings)
        encodings.clear()
        measures = measure(segmenter, decoders, frames[:16], quietly)
        assert sum(map(len, encodings)) == 16
    assert torch.equal(ThreeDecoders(segmenter, decoders)(images)[0][:, STANDARD], before)
    coarse, standard, fine = measures.area.mean(axis=0)
    assert 0 < fine < standard < coarse

    # The frame whose CAM is wrong is the one that its decoders are furthest from.
    wrong = [replace(each, cam=np.roll(each.cam, 12, 0)) if n == 5 else each for n, each in enumerate(frames[:16])]
    assert Campus.of(measure(segmenter, decoders, wrong, quietly)).cam_divergence.argmax() == 5


def test_the_scores_by_hand():
    between, to_label = [[0.1, 0.1, 0.2], [0.5, 0.5, 0.6], [0, 0, 0]], [[0.9, 0.3, 0.2], [0.4, 0.4, 1], [1, 1, 1]]
    measures = Measures(np.array([0.1, 0.1, 0]), np.array(between), np.array(to_label), np.ones((3, 3)), None)
    scores = Campus.of(measures)
    assert scores.model_divergence == pytest.approx([0.04, 0.16, 0])
    assert scores.cam_divergence == pytest.approx([0.5, 0.8, 2])
    assert scores.pseudo_label == pytest.approx([0.375, 0, 2])
    assert scores.ground_truth == pytest.approx([0.02, 0.128, 0])
    assert Campus.of(measures, "model-divergence").ground_truth == pytest.approx(scores.cam_divergence)
    assert Campus.of(measures, "cam-divergence").pseudo_label == pytest.approx([0.75, 0, 1])
    assert dice_distance(*torch.zeros(2, 4, 4, dtype=torch.bool)) == 0


def test_pseudo_labels_go_to_the_frames_above_the_knee_and_are_never_empty():
    everyone, sharp = np.ones(100, bool), np.r_[np.linspace(0, 0.1, 90), np.linspace(0.5, 1, 10)]
    assert above_knee(sharp, everyone).tolist() == list(range(90, 100))
    for no_knee in (np.linspace(0, 1, 100), np.linspace(0, 1, 100) ** 0.3, np.zeros(100)):
        assert above_knee(no_knee, everyone).size == 0
    area = np.ones((100, 3)) * (np.arange(100) != 99)[:, None]
    measures = Measures(np.zeros(100), np.zeros((100, 3)), np.repeat(sharp[:, None], 3, 1), area, None)
    assert pseudo_labelled(measures, "none").tolist() == list(range(90, 99))


def test_a_mask_stands_for_all_three_cams_and_outweighs_them_by_default(frames):
    mask = Target.of(np.eye(SIDE, dtype=np.uint8), {1}, PLAN, BOX)
    masked = [replace(each, mask=mask, pseudo=each.cam) for each in frames[:3]]
    assert all(masked[0].label(level) is mask for level in LEVELS)
    assert not frames[-1].label(STANDARD).coverage[1].any()

    def draws(weak_labels):
        lesson = WeakLabelDataset(masked + frames[3:], DEAL.model_copy(update={"weak_labels": weak_labels}), None, rng)
        return [sum(each is one for each in lesson.frames) for one in (masked[0], frames[3])]

    rng = np.random.default_rng(0)
    assert draws("always") == [1, 1]
    assert draws("fading")[0] > draws("fading")[1] > 0


def picked(name, count, labelled, **arrays):
    pool = Pool(len(next(iter(arrays.values()))), arrays, labelled)
    return [choice.row for choice in STRATEGIES[name](pool, count=count, rng=np.random.default_rng(0))]


def test_the_strategies_pick_by_their_own_rule():
    scores, none = np.array([0.3, 0.9, 0.12, 0.0]), {}
    assert picked("deal", 2, none, campus=scores) == picked("cam-dice", 2, none, cam_dice=scores) == [1, 0]
    assert picked("vaal", 2, {"looks_labelled": scores}, looks_labelled=scores) == [3, 2]
    assert picked("uncertain-gcn", 1, {"gcn_confidence": scores}, gcn_confidence=scores) == [2]
    points, origin = np.array([[1.0, 0], [10, 0], [10.5, 0], [0, -4]]), np.zeros((1, 2))
    assert picked("coreset-features", 2, {"features": origin}, features=points) == [2, 3]
    assert picked("core-gcn", 1, {"gcn_hidden": points[1:2]}, gcn_hidden=points) == [3]
    guide = {"latent": origin, "latent_step": np.array([[0, -0.1]])}
    assert picked("ggs", 2, guide, latent=points, latent_step=0 * points) == [3, 0]


def test_vaal_finds_the_kind_of_frame_that_has_no_labels(frames):
    images = [each.image for each in frames]
    logits = vae.looks_labelled(
        images[8:], images[:8], steps=100, rng=np.random.default_rng(0), device=CPU, progress=quietly
    )
    assert set(np.argsort(logits)[:8]) <= set(range(8, 24))


def test_the_gcn_finds_the_cluster_that_has_no_labels():
    features = np.repeat(np.eye(3, dtype=np.float32), 20, 0) + np.random.default_rng(0).random((60, 3), np.float32) / 10
    confidence, hidden = gcn.graph_scores(features, np.isin(np.arange(60), np.r_[:8, 20:28]), steps=100, seed=0)
    assert confidence[40:].max() < confidence[:40].min()
    assert picked("core-gcn", 1, {"gcn_hidden": hidden[[0, 20]]}, gcn_hidden=hidden)[0] >= 40

    unit = torch.nn.functional.normalize(torch.from_numpy(features))
    similar = unit @ unit.T - torch.eye(60)
    adjacency = similar / similar.sum(dim=1, keepdim=True) + torch.eye(60)
    assert torch.allclose(gcn.propagate(unit, unit), adjacency @ unit, atol=1e-5)


def test_ggs_steps_up_the_loss_so_that_opposite_labels_lead_apart(frames, segmenter):
    image = frames[0].image
    labels = [Example(image, Target.of(np.full((SIDE, SIDE), v, np.uint8), {1}, PLAN, BOX)) for v in (0, 1)]
    options = {"loss": "dice-ce", "steps": 40, "rng": np.random.default_rng(0), "progress": quietly}
    latents, moves = vae.gradient_steps(segmenter, [each.image for each in frames], labels, **options)
    assert np.allclose(moves[:, 0], latents[0], atol=1e-4)
    as_blank, as_blood = moves[:, 1] - moves[:, 0]
    assert as_blank @ as_blood < 0
