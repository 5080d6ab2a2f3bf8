"""The device path. These tests need only what a bare GPU host has; docs/gpu.md says how to run them there."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.utils import parameters_to_vector

from nextslice.errors import UserError
from nextslice.images.grid import Grid
from nextslice.images.slicing import Slicing
from nextslice.interaction import tuning
from nextslice.model.inference.forward import run_network
from nextslice.model.inference.model import Model, ModelCard, ModelClass
from nextslice.model.inference.plan import Box, Plan
from nextslice.model.inference.prediction import Scan, blended, restored
from nextslice.model.networks import devices
from nextslice.model.networks.convnext import ConvNeXtArchitecture
from nextslice.model.networks.hub import SAM
from nextslice.model.networks.resunet import ResUNetArchitecture
from nextslice.model.networks.sam import INSIDE, Sam
from nextslice.model.networks.unet import UNetArchitecture
from nextslice.model.scoring.forward import MEASURES, BatchOutput, measure
from nextslice.model.scoring.neighbours import nearest
from nextslice.model.training import trainer as trainer_module
from nextslice.model.training.augment import augment
from nextslice.model.training.counts import segmentation_counts
from nextslice.model.training.examples import Example, Target
from nextslice.model.training.losses import LOSSES
from nextslice.model.training.recipes import recipe_for
from nextslice.model.training.trainer import Trainer, next_batch, train

CPU, CUDA = torch.device("cpu"), torch.device("cuda:0")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
PLAN, BOX = Plan((32, 32), (1, 1), 1, None), Box(0, 0, 32, 32)
SMALL = UNetArchitecture(width=8, levels=3, convolutions=1)
CARD = ModelCard(
    architecture=SMALL, plan=PLAN, classes=[ModelClass(id=n, name=n, value=v) for v, n in enumerate("ab", 1)]
)
RECIPE = recipe_for("default", gpu=False).model_copy(update={"patch": 16})
MASKS = np.zeros((6, 32, 32), np.uint8)
for number, mask in enumerate(MASKS):
    mask[2 + 3 * number : 14 + 3 * number, 4:20] = 1
    mask[2:8, 22:30] = 2
IMAGES = (MASKS[:, None] * 1.5 + np.random.default_rng(0).normal(0, 0.1, (6, 1, 32, 32))).astype(np.float32)
EXAMPLES = [Example(image, Target.of(mask, {1, 2}, PLAN, BOX)) for image, mask in zip(IMAGES, MASKS, strict=True)]
SCAN = Scan(IMAGES.transpose(1, 2, 3, 0), Slicing.of(Grid.of((32, 32, 6), np.eye(4)), 2))


def trained(device, steps):
    recipe = RECIPE.model_copy(update={"steps": steps, "learning_rate": 0.02})
    start = Model.new(CARD, seed=0, device=device).network
    return train(start, EXAMPLES, recipe, seed=[0], first=True, progress=lambda *_: None)


@pytest.fixture
def fake_gpu(monkeypatch):
    """Tensors on `cuda` that hold no data. Mixing devices fails as on a GPU, and so does waiting for a value."""
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: False)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda device: 0)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2**24, 2**24))
    return FakeTensorMode(allow_non_fake_inputs=True)


def on_fake_gpu(network):
    for module in network.modules():
        module._parameters = {
            n: p if p is None else torch.nn.Parameter(p.to(CUDA), False) for n, p in module._parameters.items()
        }
        module._buffers = {n: b if b is None else b.to(CUDA) for n, b in module._buffers.items()}
    return network


@pytest.mark.parametrize(
    "architecture",
    [SMALL, ResUNetArchitecture(stages=1, width=4), ConvNeXtArchitecture(width=4)],
    ids=lambda each: each.network,
)
def test_scoring_and_prediction_stay_on_a_fake_gpu_and_never_wait_for_it(fake_gpu, architecture):
    segmenter = Model.new(CARD.model_copy(update={"architecture": architecture}), seed=0, device=CPU).segmenter([1, 0])
    inputs = [example.image for example in EXAMPLES]

    def every_measure(output, rows):
        return [reduce(BatchOutput(output, [BOX, Box(4, 4, 20, 20)] * 2)) for reduce in MEASURES.values()]

    with fake_gpu:
        network = on_fake_gpu(segmenter.network)
        [measures] = run_network(network, inputs[:4], PLAN.size, every_measure)
        logits = torch.cat(list(run_network(network, inputs, PLAN.size, lambda output, rows: output.logits)))
        masks = restored(torch.stack(list(blended([logits], 0.2))), SCAN.slicing)
    assert {tensor.device for tensor in [*measures, masks]} == {CUDA}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_batch_and_its_loss_stay_on_a_fake_gpu_and_never_wait_for_it(fake_gpu, loss):
    partial = replace(EXAMPLES[0].target, answered={1}, partly_known={2: np.eye(32, dtype=bool)})
    network, recipe = (
        Model.new(CARD, seed=0, device=CPU).network,
        RECIPE.model_copy(update={"patch": 24}),
    )
    with fake_gpu:
        network = on_fake_gpu(network)
        batch = augment(
            *next_batch([Example(IMAGES[0], partial), EXAMPLES[1]], network, recipe, np.random.default_rng(0))
        )
        assert LOSSES[loss](network(batch.images).logits, batch).device == CUDA


def test_a_training_step_never_asks_for_a_value():
    """A backward pass cannot be faked on a machine with no GPU, so this watches a real one on the CPU."""
    network = Model.new(CARD, seed=0, device=CPU).network.channels_last()
    trainer = Trainer(network, RECIPE, steps=2, unseen={2})
    batch = next_batch(EXAMPLES, network, RECIPE, np.random.default_rng(0))
    with torch.profiler.profile() as profile:
        trainer.step(*batch)
    # The CPU's fused Adam reads its step count, which the GPU's keeps on the device.
    reads = [event.cpu_parent for event in profile.events() if event.name == "aten::item"]
    assert [parent and parent.name for parent in reads if not (parent and "adam" in parent.name.lower())] == []


def test_a_card_that_cannot_run_a_kernel_is_passed_over_with_the_reason(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with caplog.at_level(logging.WARNING):
        assert devices.choose_device("auto") == CPU
    assert "no kernel image" in caplog.text
    with pytest.raises(UserError, match="no kernel image"):
        devices.choose_device("cuda")


def test_a_pass_that_runs_out_of_memory_goes_on_in_smaller_batches():
    network, sizes = Model.new(CARD, seed=0, device=CPU).network.for_inference(), []
    expected = measure(network, list(IMAGES), [BOX] * 6, ["entropy"])["entropy"]

    def fits_two(module, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError
        sizes.append(len(inputs[0]))

    network.register_forward_pre_hook(fits_two)
    assert measure(network, list(IMAGES), [BOX] * 6, ["entropy"])["entropy"] == pytest.approx(expected, rel=0.02)
    assert sizes == [2, 2, 2]


@pytest.mark.parametrize("device", [CPU, pytest.param(CUDA, marks=needs_gpu)], ids=str)
def test_mixed_precision_on_a_device_agrees_with_float32_on_the_cpu(device, monkeypatch):
    """Without a GPU, the CPU's bfloat16 stands in for it."""

    def outcome(where):
        return measure(network.for_inference().to(where), list(IMAGES), [BOX] * 6, MEASURES), trained(where, 5)[1]

    with monkeypatch.context() as patch:
        patch.setattr(devices, "has_bfloat16", lambda device: False)
        network, _ = trained(CPU, 60)
        exact, exact_loss = outcome(CPU)
    if device == CPU:
        monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    mixed, mixed_loss = outcome(device)
    assert mixed_loss == pytest.approx(exact_loss, rel=0.03)
    assert not np.array_equal(mixed["entropy"], exact["entropy"])
    for name, values in exact.items():
        gap = np.linalg.norm(mixed[name].astype(float) - values) / np.linalg.norm(values.astype(float))
        assert gap < (0.5 if name == "gradient" else 0.05), name


@needs_gpu
def test_a_model_learns_on_a_gpu_and_gives_the_same_masks_on_the_cpu(tmp_path):
    model = Model(CARD.model_copy(update={"blends_slices": True}), trained(CUDA, 200)[0])
    assert segmentation_counts(model.network, EXAMPLES).dice > 0.9
    model.save(tmp_path / "model.safetensors")
    on_cpu = Model.load(tmp_path / "model.safetensors", CPU)
    assert np.mean(model.segmenter().mask(SCAN) != on_cpu.segmenter().mask(SCAN)) < 1e-3


@needs_gpu
def test_neighbours_are_the_same_on_a_gpu():
    points = np.random.default_rng(0).normal(size=(500, 64)).astype(np.float32)
    assert np.mean(nearest(points, points, 5, CUDA)[0] == nearest(points, points, 5, CPU)[0]) > 0.99


@needs_gpu
def test_replayed_steps_learn_what_plain_steps_do_also_from_batches_of_several_kinds(monkeypatch):
    partial = [
        replace(EXAMPLES[0].target, answered={1}, partly_known={2: np.eye(32, dtype=bool)}),
        replace(EXAMPLES[1].target, answered={1}),
    ]
    examples = [*map(Example, IMAGES, partial), *EXAMPLES[2:]]
    recipe = RECIPE.model_copy(update={"steps": 24, "slices_per_step": 2, "muon_rate": 0, "learning_rate": 1e-3})
    start = Model.new(CARD, seed=0, device=CUDA).network

    def change():
        network, _ = train(start, examples, recipe, seed=[0], first=True, progress=lambda *_: None)
        return parameters_to_vector(p.contiguous() for p in network.parameters()) - parameters_to_vector(
            start.parameters()
        )

    monkeypatch.setattr(devices, "has_bfloat16", lambda device: False)
    replayed = change()
    monkeypatch.setattr(trainer_module, "Replayed", lambda step, device: step)
    plain = change()
    assert (replayed - plain).norm() < 0.1 * plain.norm()


@needs_gpu
def test_training_and_scoring_go_on_when_the_gpus_memory_really_runs_out(caplog):
    plan = Plan((512, 512), (1, 1), 1, None)
    mask = np.kron(MASKS[0], np.ones((16, 16), np.uint8))
    examples = [Example(mask[None].astype(np.float16), Target.of(mask, {1, 2}, plan, Box(0, 0, 512, 512)))] * 64
    recipe = RECIPE.model_copy(update={"steps": 5, "patch": 512, "slices_per_step": 64})
    start = Model.new(CARD, seed=0, device=CUDA).network
    trained(CUDA, 3)  # libraries take their own memory
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**28
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        network, loss = train(start, examples, recipe, seed=[0], first=True, progress=lambda *_: None)
        assert "ran out of memory" in caplog.text
        caplog.clear()
        found = measure(
            network.for_inference(), [e.image for e in examples], [examples[0].target.box] * 64, ["entropy"]
        )
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in caplog.text
    assert np.isfinite(loss)
    assert found["entropy"] == pytest.approx(np.full(64, found["entropy"][0]), rel=0.02)


@needs_gpu
def test_sam_outlines_on_a_gpu_as_on_the_cpu_and_is_tuned_there(tmp_path):
    import transformers

    with devices.seeded(0):
        transformers.Sam2Model(transformers.Sam2Config()).save_pretrained(tmp_path / SAM.name)
    picture, point = MASKS[:1] / 2, np.array([[0.3, 0.4]])

    def logits(sam):
        return sam.decode(sam.encode(picture), point, [INSIDE])[0]

    exact, sam = logits(Sam.load(tmp_path, CPU, side=128)), Sam.load(tmp_path, CUDA, side=128)
    assert np.linalg.norm(logits(sam) - exact) < 0.02 * np.linalg.norm(exact)
    before = logits(tuned := sam.with_own_decoder())
    list(tuning.tune(tuned, [tuning.Example(sam.encode(picture), MASKS[0] == 1)], np.random.default_rng(0)))
    assert np.isfinite(logits(tuned)).all()
    assert not np.array_equal(logits(tuned), before)


def test_a_card_from_before_the_choice_of_encoder_means_the_small_one():
    stored = CARD.model_dump() | {"architecture": {"network": "convnext", "width": 16}}
    assert ModelCard.model_validate(stored).architecture == recipe_for("default", gpu=True).pretrained.architecture


@needs_gpu
def test_rounds_leave_no_memory_behind_on_the_gpu():
    def held_after(rounds):
        for _ in range(rounds):
            trained(CUDA, 4)
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()

    assert held_after(2) >= held_after(10)


@needs_gpu
@pytest.mark.parametrize("mixed", [False, True])
def test_the_convnext_gives_cudnn_no_depthwise_convolution_to_compile(mixed):
    card = CARD.model_copy(update={"architecture": ConvNeXtArchitecture(width=4)})
    network = Model.new(card, seed=0, device=CUDA).network.for_inference()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        list(run_network(network, IMAGES, PLAN.size, lambda output, rows: None, mixed=mixed))
    depthwise = sum(getattr(module, "groups", 1) > 1 for module in network.modules())
    assert sum(event.name == "aten::_conv_depthwise2d" for event in profile.events()) == depthwise == 12
