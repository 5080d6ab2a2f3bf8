"""The speed of a round's training, beside a bare PyTorch loop, and on large frames against small ones.

    python benchmarks/training.py DATA/msd_heart atrium

The bare loop has the same network, loss, optimisers and shapes. It neither gathers, augments nor checks anything.
The frames are generated, and both sizes are trained on with the same patches.
"""

from functools import partial

import numpy as np
from bench_pool import DEVICE, RECIPE, Slices, pool_cases, seconds, trained
from options import parser_for

from nextslice.model.inference.model import Model, ModelCard, ModelClass
from nextslice.model.inference.plan import Box, Plan
from nextslice.model.training.augment import augment
from nextslice.model.training.examples import Example, Target
from nextslice.model.training.trainer import Trainer, next_batch

VOLUMES = 10
LABELS = 64
STEPS = 100


def frames(side: int) -> tuple[Model, list[Example]]:
    plan, rng = Plan((side, side), (1, 1), 3, None), np.random.default_rng(0)
    card = ModelCard(architecture=RECIPE.architecture, plan=plan, classes=(ModelClass(id="a", name="a", value=1),))
    images = rng.normal(size=(16, 3, side, side)).astype(np.float16)
    targets = [Target.of((image[0] > 1).astype(np.uint8), {1}, plan, Box(0, 0, side, side)) for image in images]
    return Model.new(card, seed=0, device=DEVICE), list(map(Example, images, targets))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    slices, rng = Slices(pool_cases(arguments.data, arguments.classes)[:VOLUMES]), np.random.default_rng(0)
    examples, recipe = (
        slices.examples(rng.choice(len(slices.images), LABELS)),
        RECIPE.model_copy(update={"steps": STEPS}),
    )
    chosen = ([examples[row] for row in rng.choice(LABELS, recipe.slices_per_step)] for _ in range(STEPS))
    steps = (next_batch(batch, slices.untrained(0).network, recipe, rng) for batch in chosen)
    batches = [augment(batch, changes) for batch, changes in steps if changes]

    def bare() -> None:
        trainer = Trainer(slices.untrained(0).network.channels_last().train(), recipe, STEPS)
        for batch in batches:
            trainer.step(batch)

    def ours() -> None:
        trained(slices.untrained(0), examples, 0, recipe)

    bare()
    ratios = sorted(seconds(bare) / seconds(ours) for _ in range(arguments.repeats))
    print(f"Training runs at {np.median(ratios):.0%} of the bare loop's speed ({ratios[0]:.0%} to {ratios[-1]:.0%})")

    large, small = (partial(trained, *frames(side), 0, recipe) for side in (592, 128))
    ratios = sorted(seconds(large) / seconds(small) for _ in range(arguments.repeats))
    print(f"Frames of 592 pixels take {np.median(ratios):.2f} × as long as 128 ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
