"""Dice of CAMs on validation frames, by classifier, layer and CAM method, at each threshold.

    python benchmarks/cams.py DATA/wcebleedgen bleeding > benchmarks/results/cams.csv

The validation frames are 45 of the pool's, so their masks count as spent. The test frames are never read.
"""

import argparse
import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional
from torchcam import methods

from nextslice.benchmark.cases import Case, pair
from nextslice.benchmark.deal.evaluator import dice
from nextslice.benchmark.splits import hold_out
from nextslice.images.slicing import Slicing
from nextslice.inference.forward import stacked
from nextslice.inference.plan import IMAGENET_SCALE, Plan
from nextslice.inference.prediction import NetworkInputs, Scan
from nextslice.methods.deal.cams import cams, scaled
from nextslice.methods.deal.class_table import read_classes
from nextslice.methods.deal.classifier import Classifier, ClassifierCard, train_classifier
from nextslice.methods.deal.recipe import PAPER_CAMS, TUNED_CAMS
from nextslice.networks.devices import choose_device

VALIDATION_FRAMES = 45
THRESHOLDS = np.arange(1, 9) / 10
RECIPES = {
    "tuned": TUNED_CAMS,
    "average pooling": TUNED_CAMS.model_copy(update={"pooled_share": 1, "steps": 250}),
    "two stages": TUNED_CAMS.model_copy(update={"stages": 2, "steps": 250, "learning_rate": 1e-3}),
    "paper at 128 pixels": PAPER_CAMS.model_copy(update={"side": 128, "steps": 50}),
}


def heats(classifier: Classifier, images: Tensor) -> Iterator[tuple[str, Tensor]]:
    card = classifier.card
    yield "own", cams(classifier, images)
    if card.recipe.refinements:
        classifier.card = card.model_copy(update={"recipe": card.recipe.model_copy(update={"refinements": 0})})
        yield "own without refining", cams(classifier, images)
        classifier.card = card
    layers = [f"encoder.layer{stage}" for stage in range(1, card.recipe.stages + 1)][-2:]
    for method in (methods.GradCAM, methods.GradCAMpp, methods.LayerCAM):
        with method(classifier, layers) as extractor:
            found = extractor(0, classifier(images))
        for layer, heat in zip(layers, found, strict=True):
            heat = functional.interpolate(heat.nan_to_num()[:, None], images.shape[-2:], mode="bilinear")
            yield f"{method.__name__} {layer.removeprefix('encoder.')}", scaled((heat * classifier.field)[:, 0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with images/, labels/ and classes.csv")
    parser.add_argument("target")
    data, target = (arguments := parser.parse_args()).data, arguments.target
    pool, device = hold_out(pair(data / "images", data / "labels", [target]))[0], choose_device("auto")
    classes = read_classes(data / "classes.csv", {case.name: case.name for case in pool}, target).of
    by_hash = sorted(range(len(pool)), key=lambda row: hashlib.sha256(pool[row].name.encode()).digest())
    validation = [row for row in by_hash if classes[pool[row].name] == target][:VALIDATION_FRAMES]
    truths = [_slicing(pool[row]).stack(pool[row].truth())[0] for row in validation]

    print("classifier,method", *THRESHOLDS, sep=",")
    for name, recipe in RECIPES.items():
        plan = Plan(size=(recipe.side,) * 2, spacing_mm=(1, 1), channels=3, intensity=IMAGENET_SCALE, stretch=True)
        images = [NetworkInputs(plan, Scan(c.image.read().voxels, _slicing(c)))[:1][0].numpy() for c in pool]
        card = ClassifierCard(recipe=recipe, plan=plan, classes=(target, *sorted(set(classes.values()) - {target})))
        names = [classes[case.name] for case in pool]
        classifier = train_classifier(
            card, images, names, imagenet_weights=None, seed=0, device=device, progress=lambda done, total: None
        )
        for method, heat in heats(classifier, stacked([images[row] for row in validation], device)):
            full = [
                functional.interpolate(h[None, None], t.shape, mode="bilinear")[0, 0].cpu().numpy()
                for h, t in zip(heat, truths, strict=True)
            ]
            means = [np.mean([dice(h > cut, t) for h, t in zip(full, truths, strict=True)]) for cut in THRESHOLDS]
            print(name, method, *(f"{mean:.3f}" for mean in means), sep=",", flush=True)


def _slicing(case: Case) -> Slicing:
    return Slicing.of(case.layout.grid, case.axis)


if __name__ == "__main__":
    main()
