"""A class whose first example comes after the network has been trained."""

import numpy as np
import pytest
import torch

from nextslice.model.inference.plan import Box, Plan
from nextslice.model.networks.devices import seeded
from nextslice.model.networks.unet import UNet, UNetArchitecture
from nextslice.model.training.counts import segmentation_counts
from nextslice.model.training.examples import Example, Target
from nextslice.model.training.new_classes import with_new_classes
from nextslice.model.training.recipes import recipe_for
from nextslice.model.training.trainer import train

SIDE = 32
PLAN = Plan(size=(SIDE, SIDE), spacing_mm=(1, 1), channels=1, intensity=None)


def examples(classes, rng):
    """Class 1 is a bright square, and class 2 a smaller, dark one."""
    made = []
    for _ in range(8):
        mask = np.zeros((SIDE, SIDE), np.uint8)
        top = rng.integers(2, 20)
        mask[top : top + 10, 2:12] = 1
        mask[top : top + 6, 20:26] = 2 * (2 in classes)
        image = np.array([0, 2, -2])[mask] + rng.normal(0, 0.2, mask.shape)
        made.append(Example(image[None].astype(np.float32), Target.of(mask, {1, 2}, PLAN, Box(0, 0, SIDE, SIDE))))
    return made


def trained(network, on, steps):
    recipe = recipe_for("default", gpu=False).model_copy(update={"steps": steps})
    return train(network, on, recipe, seed=[0], first=False, progress=lambda done, total: None)[0]


@pytest.mark.parametrize("seed", range(2))
def test_a_class_that_was_absent_for_long_is_learnt_from_its_first_examples(seed):
    rng = np.random.default_rng(seed)
    with seeded(seed):
        network = UNet(UNetArchitecture(width=8, levels=2, convolutions=1), channels=1, classes=2)
    network = trained(network, examples({1}, rng), 100)
    with torch.no_grad():  # as after many more rounds without it
        network.head.weight[1] = -0.5
    showing = examples({1, 2}, rng)

    def dice(start):
        counts = segmentation_counts(trained(start, showing, 200), showing)
        return 2 * counts.overlap.sum(axis=0) / (counts.predicted + counts.true).sum(axis=0)

    assert dice(network)[1] < 0.1
    assert dice(with_new_classes(network, showing, {2})).min() > 0.8
