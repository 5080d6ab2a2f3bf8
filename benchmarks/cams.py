"""Dice of CAMs on validation frames, by how they are made, at each threshold.

    python benchmarks/cams.py DATA/busi lesion --targets benign,malignant > benchmarks/results/cams-busi.csv

The validation frames are 100 of the pool's, so their masks count as spent. The test frames are never read.
"""

import argparse
import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional
from torchcam import methods

from nextslice.arrays import Array
from nextslice.benchmark.cases import Case, pair
from nextslice.benchmark.splits import hold_out
from nextslice.deal.cams import CamMaker, scaled
from nextslice.deal.class_table import read_classes
from nextslice.deal.classifier import Classifier, ClassifierCard, train_classifier
from nextslice.deal.feature_maps import FeatureMaps
from nextslice.deal.recipe import TUNED_CAMS
from nextslice.images.intensity import Intensity
from nextslice.images.masks.counting import dice
from nextslice.images.slicing import Slicing
from nextslice.model.inference.forward import stacked
from nextslice.model.inference.plan import Plan
from nextslice.model.inference.prediction import NetworkInputs, Scan
from nextslice.model.networks.base import resized
from nextslice.model.networks.devices import choose_device
from nextslice.model.quick.encoder import Encoder

VALIDATION_FRAMES, SIDE = 100, 192
THRESHOLDS = np.arange(1, 10) / 10


def heats(
    classifier: Classifier, features: FeatureMaps, images: Tensor, patches: list[Array]
) -> Iterator[tuple[str, Tensor]]:
    card = classifier.card
    for name, maps, changes in (
        ("frozen features", features, {}),
        ("frozen features without refining", features, {"refinements": 0}),
        ("the classifier's own map", None, {"scaling": "probability"}),
        ("the same as the paper scales it", None, {"scaling": "min-max", "refinements": 0}),
    ):
        classifier.card = card.model_copy(update={"recipe": card.recipe.model_copy(update=changes)})
        yield name, CamMaker(classifier, maps)(images, patches)
    classifier.card = card
    for method in (methods.GradCAM, methods.GradCAMpp, methods.LayerCAM):
        with method(classifier, "norm") as extractor:
            [heat] = extractor(0, classifier(images))
        yield method.__name__, scaled((resized(heat.nan_to_num()[:, None], SIDE) * classifier.field)[:, 0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with images/, labels/ and classes.csv")
    parser.add_argument("target")
    parser.add_argument("--targets", type=lambda text: text.split(","), default=(), help="the table's words for it")
    data, target = (arguments := parser.parse_args()).data, arguments.target
    pool, device = hold_out(pair(data / "images", data / "labels", [target]))[0], choose_device("auto")
    classes = read_classes(data / "classes.csv", {c.name: c.name for c in pool}, target, arguments.targets).of
    names = [classes[case.name] for case in pool]
    by_hash = sorted(range(len(pool)), key=lambda row: hashlib.sha256(pool[row].name.encode()).digest())
    validation = [row for row in by_hash if names[row] == target][:VALIDATION_FRAMES]

    scans = [Scan(case.image.read().voxels, _slicing(case)) for case in pool]
    intensities = [[Intensity.of(channel) for channel in scan.voxels] for scan in scans]
    plan = Plan.of_frames(intensities, side=SIDE)
    images = [NetworkInputs(plan, scan)[:1][0].numpy() for scan in scans]
    card = ClassifierCard(recipe=TUNED_CAMS, plan=plan, classes=(target, *sorted(set(names) - {target})))
    classifier = train_classifier(
        card, images, names, imagenet_weights=None, seed=0, device=device, progress=lambda done, total: None
    )
    encoder = Encoder(None, device)
    patches = [
        encoder.encode(scan.slicing.stack(scan.voxels)[0], own).over_whole(scan.slicing.shape)
        for scan, own in zip(scans, intensities, strict=True)
    ]
    features = FeatureMaps(plan, classifier.field)
    features.fit(
        images, patches.__getitem__, np.array(names) == target, np.random.default_rng(0), lambda done, total: None
    )

    truths = [_slicing(pool[row]).stack(pool[row].truth())[0] for row in validation]
    print("method", *THRESHOLDS, sep=",")
    batch = stacked([images[row] for row in validation], device)
    for method, heat in heats(classifier, features, batch, [patches[row] for row in validation]):
        full = [
            functional.interpolate(h[None, None], t.shape, mode="bilinear")[0, 0].cpu().numpy()
            for h, t in zip(heat, truths, strict=True)
        ]
        means = [np.mean([dice(h > cut, t) for h, t in zip(full, truths, strict=True)]) for cut in THRESHOLDS]
        print(method, *(f"{mean:.3f}" for mean in means), sep=",", flush=True)


def _slicing(case: Case) -> Slicing:
    return Slicing.of(case.layout.grid, case.axis)


if __name__ == "__main__":
    main()
