"""The speed of a round's training, beside a bare PyTorch loop on tensors that are already in memory.

    python benchmarks/training.py DATA/msd_heart atrium

The bare loop has the same network, loss, optimisers and shapes. It neither gathers, augments nor checks anything.
"""

import numpy as np
from bench_pool import DEVICE, RECIPE, Slices, pool_cases, seconds, trained
from options import parser_for

from nextslice.training.augment import augment
from nextslice.training.examples import Batch
from nextslice.training.trainer import Trainer

VOLUMES = 10
LABELS = 64
STEPS = 100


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
    whole = (Batch.of(batch, classes=len(slices.card.classes), device=DEVICE) for batch in chosen)
    batches = [augment(batch, rng, patch=recipe.patch) for batch in whole]

    def bare() -> None:
        trainer = Trainer(slices.untrained(0).network.channels_last().train(), recipe, STEPS)
        for batch in batches:
            trainer.step(batch)

    def ours() -> None:
        trained(slices.untrained(0), examples, 0, recipe)

    bare()
    ratios = sorted(seconds(bare) / seconds(ours) for _ in range(arguments.repeats))
    print(f"Training runs at {np.median(ratios):.0%} of the bare loop's speed ({ratios[0]:.0%} to {ratios[-1]:.0%})")


if __name__ == "__main__":
    main()
