"""The speed of a round's training, beside a bare PyTorch loop, and on large frames against small ones.

    python benchmarks/training.py

The bare loop has the same network, loss, optimisers and shapes. It neither gathers, augments nor checks anything.
The frames are generated, and both sizes are trained on with the same patches.
"""

import argparse
from functools import partial

import numpy as np
from timing import DEVICE, seconds

from nextslice.model.inference.model import Model, ModelCard, ModelClass
from nextslice.model.inference.plan import Box, Plan
from nextslice.model.networks.base import Network
from nextslice.model.training.augment import augment
from nextslice.model.training.examples import Example, Target
from nextslice.model.training.recipes import recipe_for
from nextslice.model.training.trainer import Trainer, next_batch, train

LABELS = 16
STEPS = 100
RECIPE = recipe_for("default", gpu=DEVICE.type == "cuda").model_copy(update={"steps": STEPS})


def frames(side: int) -> tuple[ModelCard, list[Example]]:
    plan = Plan((side, side), (1, 1), 3, None)
    card = ModelCard(architecture=RECIPE.architecture, plan=plan, classes=(ModelClass(id="a", name="a", value=1),))
    images = np.random.default_rng(0).normal(size=(LABELS, 3, side, side)).astype(np.float16)
    targets = [Target.of((image[0] > 1).astype(np.uint8), {1}, plan, Box(0, 0, side, side)) for image in images]
    return card, list(map(Example, images, targets))


def untrained(card: ModelCard) -> Network:
    return Model.new(card, seed=0, device=DEVICE).network


def ours(card: ModelCard, examples: list[Example]) -> None:
    train(untrained(card), examples, RECIPE, seed=[0], first=False, progress=lambda done, total: None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    rng = np.random.default_rng(0)
    card, examples = frames(128)
    network = untrained(card)
    chosen = ([examples[row] for row in rng.choice(LABELS, RECIPE.slices_per_step)] for _ in range(STEPS))
    steps = (next_batch(batch, network, RECIPE, rng) for batch in chosen)
    batches = [augment(batch, changes) for batch, changes in steps if changes]

    def bare() -> None:
        trainer = Trainer(untrained(card).channels_last().train(), RECIPE, STEPS)
        for batch in batches:
            trainer.step(batch)

    small = partial(ours, card, examples)
    large = partial(ours, *frames(592))
    bare()
    ratios = sorted(seconds(bare) / seconds(small) for _ in range(repeats))
    print(f"Training runs at {np.median(ratios):.0%} of the bare loop's speed ({ratios[0]:.0%} to {ratios[-1]:.0%})")
    ratios = sorted(seconds(large) / seconds(small) for _ in range(repeats))
    print(f"Frames of 592 pixels take {np.median(ratios):.2f} × as long as 128 ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
