"""Training, scoring and prediction on a GPU: against the CPU's results, and beside a bare PyTorch loop.

    PYTHONPATH=lib python benchmarks/gpu.py

Both networks of the default recipe are measured, the ConvNeXt with either encoder and with random weights.
It needs no data, no network and no MONAI Label; docs/gpu.md says how to take it to a bare host. It fails if the GPU's
results differ from the CPU's. With `--device cpu` it only proves the set-up.
"""

import argparse
import copy
import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from scipy import ndimage

from nextslice.arrays import Array
from nextslice.images.grid import Grid
from nextslice.images.slicing import Slicing
from nextslice.model.inference.forward import stacked
from nextslice.model.inference.model import Model, ModelCard, ModelClass
from nextslice.model.inference.plan import Plan
from nextslice.model.inference.prediction import NetworkInputs, Scan
from nextslice.model.networks.devices import CPU, choose_device, mixed_precision, prediction_batch
from nextslice.model.scoring.forward import measure
from nextslice.model.training.augment import augment
from nextslice.model.training.counts import segmentation_counts
from nextslice.model.training.examples import Example, Target
from nextslice.model.training.graphs import Replayed
from nextslice.model.training.recipes import Recipe, recipe_for
from nextslice.model.training.trainer import Trainer, next_batch, train

T = TypeVar("T")
SCORES = ("entropy", "doubt", "sketch")
COMPARED_STEPS, COMPARED_SLICES = 10, 32
LOSS_TOLERANCE, SCORE_TOLERANCE, MASK_TOLERANCE = 0.03, 0.05, 0.001
TINY = {"steps": 4, "max_size": 32, "patch": 32, "slices_per_step": 2}
MIN_DICE = 0.6
"""It only tells learning from none: on a CPU, the U-Net's Dice runs from 0.72 to 0.78 with the seed."""


@dataclass(frozen=True)
class Phantom:
    """A generated scan of two kinds of blob, prepared for a recipe."""

    scan: Scan
    card: ModelCard
    examples: list[Example]

    @classmethod
    def of(cls, recipe: Recipe, slices: int, seed: int) -> "Phantom":
        rng, side = np.random.default_rng(seed), recipe.max_size
        field = ndimage.zoom(rng.normal(size=(8, 8, 1 + slices // 8)), (side / 8, side / 8, 8), order=1)[..., :slices]
        truth = np.digitize(field, [0.6, 1.2]).astype(np.uint8)
        voxels = (truth + rng.normal(0, 0.7, truth.shape)).astype(np.float32, order="F")[None]  # as files lie
        scan = Scan(voxels, Slicing.of(Grid.of(truth.shape, np.diag([1, 1, 2, 1])), 2))
        plan = Plan((side, side), (1, 1), 1, None)
        inputs, classes = (
            NetworkInputs(plan, scan),
            tuple(ModelClass(id=n, name=n, value=v) for v, n in enumerate("ab", 1)),
        )
        pairs = zip(inputs[:].half().numpy(), scan.slicing.stack(truth), strict=True)
        examples = [Example(image, Target.of(mask, {1, 2}, plan, inputs.box)) for image, mask in pairs]
        return cls(
            scan, ModelCard(architecture=recipe.architecture, plan=plan, classes=classes, blends_slices=True), examples
        )

    def scores(self, model: Model, count: int | None = None) -> dict[str, Array]:
        images = [example.image for example in self.examples[:count]]
        return measure(
            model.network.for_inference(), images, [self.card.plan.box(self.scan.slicing)] * len(images), SCORES
        )


def timed(work: Callable[[], T], device: torch.device) -> tuple[T, float, float | None]:
    """Return a call's result, its seconds, and the GPU's peak memory in MiB."""
    if is_gpu := device.type == "cuda":
        torch.cuda.synchronize(device)
        torch.cuda.reset_peak_memory_stats(device)
    started, result = time.perf_counter(), work()
    if is_gpu:
        torch.cuda.synchronize(device)
    return result, time.perf_counter() - started, torch.cuda.max_memory_allocated(device) / 2**20 if is_gpu else None


def trained(phantom: Phantom, recipe: Recipe, device: torch.device, steps: int | None = None) -> tuple[Model, float]:
    start, recipe = (
        Model.new(phantom.card, seed=0, device=device),
        recipe.model_copy(update={"steps": steps or recipe.steps}),
    )
    network, loss = train(start.network, phantom.examples, recipe, seed=[0], first=True, progress=lambda *_: None)
    return Model(phantom.card, network), loss


def speeds(labelled: Phantom, pool: Phantom, recipe: Recipe, device: torch.device) -> Model:
    """Print each job's slices a second, beside a loop that does nothing but run the network on the device."""

    def report(job: str, slices: int, ours: Callable[[], T], bare: Callable[[], object]) -> T:
        bare_seconds = timed(bare, device)[1]
        result, seconds, peak = timed(ours, device)
        memory = "" if peak is None else f"; peak memory {peak:,.0f} MiB"
        print(
            f"  {job}: {seconds:.2f} s, {slices / seconds:,.0f} slices/s, "
            f"{bare_seconds / seconds:.2f} × a bare loop's speed{memory}",
            flush=True,
        )
        return result

    steps, network = recipe.steps or 1, Model.new(labelled.card, seed=0, device=device).network.channels_last().train()
    batch, changes = next_batch(labelled.examples[: recipe.slices_per_step], network, recipe, np.random.default_rng(0))
    batch = augment(batch, changes) if changes else batch
    trainer = Trainer(network, recipe, steps)
    trained(labelled, recipe, device, 3)  # the first use of each kernel is slow
    trainer.step(batch)
    model, _ = report(
        "Training",
        steps * recipe.slices_per_step,
        partial(trained, labelled, recipe, device),
        lambda: [trainer.step(batch) for _ in range(steps)],
    )
    if device.type == "cuda":
        replayed = Replayed(trainer.step, device)
        seconds = [timed(lambda: [replayed(batch) for _ in range(steps // 4)], device)[1] for _ in range(2)][-1]
        print(f"  Its steps alone, replayed on one batch: {seconds * steps / (steps // 4):.2f} s")
    segmenter, count = model.segmenter(), len(pool.examples)
    batches = stacked([example.image for example in pool.examples], device).split(
        prediction_batch(pool.card.plan.size, device)
    )

    @torch.inference_mode()
    def forward(mixed: bool) -> None:
        with mixed_precision(device, enabled=mixed):
            for images in batches:
                segmenter.network(images)

    for mixed in (True, False):
        forward(mixed)
    pool.scores(model)
    segmenter.mask(pool.scan)
    report("Scoring", count, partial(pool.scores, model), partial(forward, True))
    report("Prediction", count, partial(segmenter.mask, pool.scan), partial(forward, False))
    seconds = timed(lambda: list(segmenter.masks(pool.scan, 10, 15)), device)[1]
    print(f"  A batch of a size that it has not met: {seconds * 1000:.0f} ms")
    return model


def differences(labelled: Phantom, pool: Phantom, recipe: Recipe, model: Model) -> list[tuple[str, float, float]]:
    """Return how far each result is from the CPU's, with the most that it may be."""
    on_cpu, device = Model(model.card, copy.deepcopy(model.network).to(CPU)), model.network.device
    ours, exact = (trained(labelled, recipe, each, COMPARED_STEPS)[1] for each in (device, CPU))
    found = [(f"Loss over {COMPARED_STEPS} steps", abs(ours / exact - 1), LOSS_TOLERANCE)]
    scores, expected = pool.scores(model, COMPARED_SLICES), pool.scores(on_cpu, COMPARED_SLICES)
    for name in SCORES:
        gap = np.linalg.norm(scores[name].astype(float) - expected[name]) / np.linalg.norm(expected[name].astype(float))
        found.append((f"Scores: {name}", float(gap), SCORE_TOLERANCE))
    first, second = (np.stack(list(each.segmenter().masks(pool.scan, 0, COMPARED_SLICES))) for each in (model, on_cpu))
    return [*found, ("Share of mask pixels", float(np.mean(first != second)), MASK_TOLERANCE)]


def is_right(recipe: Recipe, device: torch.device, min_dice: float) -> bool:
    """Measure one network, and return whether it learns and agrees with the CPU."""
    print(recipe.architecture)
    labelled, pool = Phantom.of(recipe, 64, seed=0), Phantom.of(recipe, 2048 if device.type == "cuda" else 64, seed=1)
    model = speeds(labelled, pool, recipe, device)
    dice = segmentation_counts(model.network, pool.examples).dice or 0
    print(f"  Dice on another phantom: {dice:.3f} (at least {min_dice})")
    found = differences(labelled, pool, recipe, model)
    for name, gap, most in found:
        print(f"  {name}: differs from the CPU's by {gap:.4%} (at most {most:.1%})")
    return dice >= min_dice and all(gap <= most for _, gap, most in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="a few steps on small slices, too few to learn from")
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    device = choose_device(given.device)
    print(f"Python {sys.version.split()[0]}, PyTorch {torch.__version__}, NumPy {np.__version__}")
    scratch = recipe_for("default", gpu=device.type == "cuda")
    assert scratch.pretrained
    larger = scratch.pretrained.architecture.model_copy(update={"encoder": "tiny"})
    recipes = [scratch, scratch.pretrained, scratch.pretrained.model_copy(update={"architecture": larger})]
    if given.tiny:
        recipes = [recipe.model_copy(update=TINY) for recipe in recipes]
    results = [is_right(recipe, device, 0 if given.tiny else MIN_DICE) for recipe in recipes]
    if not all(results):
        sys.exit("The results are wrong on this device.")


if __name__ == "__main__":
    main()
