"""What each idea for the defaults is worth, on validation patients. The test patients are never read.

    python benchmarks/ablations.py DATA/msd_hippocampus anterior,posterior

A first round learns from 16 slices, and a second from 16 more. Each variant changes one thing, in one of the two.
Finished seeds are kept in benchmarks/results/ablations.csv, and are not run again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from bench_pool import DEVICE, RECIPE, Slices, pool_cases, quiet, trained
from options import parser_for
from scipy import ndimage
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from nextslice.arrays import Array
from nextslice.benchmark.comparison import Estimate
from nextslice.benchmark.splits import hold_out
from nextslice.images.summary import intensities, thumbnails
from nextslice.model.inference.forward import stacked
from nextslice.model.inference.model import Model
from nextslice.model.inference.prediction import blended
from nextslice.model.networks.resunet import ResUNet, ResUNetArchitecture
from nextslice.model.scoring.forward import measure
from nextslice.model.scoring.pool import score_slices
from nextslice.model.training.examples import Example
from nextslice.model.training.trainer import Trainer, next_batch
from nextslice.strategies import Pool
from nextslice.strategies.entropy_cover import class_balanced
from nextslice.strategies.registry import STRATEGIES
from nextslice.strategies.steps import highest

BATCH = 16
MAX_VOLUMES = 60
KEPT_APART = 3
DEFAULTS = {1: "defaults", 2: "entropy-cover"}


@torch.inference_mode()
def masks_of(model: Model, slices: Slices, images: Sequence[Array] | None = None) -> Iterator[Array]:
    """Predict masks as `predict` does, but from prepared slices, which a variant may have changed."""
    segmenter, images, first = model.segmenter(), images or slices.images, 0
    network = segmenter.network
    for case, slicing in zip(slices.cases, slices.slicings, strict=True):
        logits = slices.boxes[first].crop(network(stacked(images[first : first + len(case.slices)], DEVICE)).logits)
        logits = torch.stack(list(blended([logits], segmenter.neighbour_weight(slicing))))
        yield functional.interpolate(logits, slicing.shape, mode="bilinear").max(dim=1).indices.cpu().numpy()
        first += len(case.slices)


def dice(masks: Iterator[Array], slices: Slices) -> float:
    values = range(1, len(slices.card.classes) + 1)
    pairs = [(mask == v, truth == v) for mask, truth in zip(masks, slices.truths, strict=True) for v in values]
    return float(np.mean([2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) for ours, theirs in pairs]))


def largest_part(mask: Array) -> Array:
    parts, count = ndimage.label(mask > 0)
    return mask * (parts == np.bincount(parts.ravel())[1:].argmax() + 1) if count else mask


def with_neighbours(slices: Slices) -> list[Array]:
    def near(row: int, step: int) -> Array:
        number, index = slices.places[row]
        return slices.images[row + step if 0 <= index + step < len(slices.truths[number]) else row]

    return [np.concatenate([near(row, -1), near(row, 0), near(row, 1)]) for row in range(len(slices.images))]


def averaged(start: Model, examples: Sequence[Example], seed: int) -> Model:
    """Train the recipe's round, and end with a moving average of its weights."""
    network, rng, steps = start.network.channels_last().train(), np.random.default_rng(seed), RECIPE.steps or 0
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.95), use_buffers=True)
    trainer = Trainer(network, RECIPE, steps)
    for _ in range(steps):
        chosen = [examples[row] for row in rng.choice(len(examples), RECIPE.slices_per_step, replace=False)]
        trainer.advance()
        trainer.step(*next_batch(chosen, network, RECIPE, rng))
        average.update_parameters(network)
    network.load_state_dict(average.module.state_dict())
    return Model(start.card, network)


def first_round(pool: Slices, held: Slices, seed: int) -> tuple[dict[str, float], Model, list[int]]:
    rng = np.random.default_rng(seed)
    small = [thumbnails(v, case.axis, intensities(v)) for v, case in zip(pool.volumes, pool.cases, strict=True)]
    arrays = {
        "thumbnails": np.concatenate(small),
        "off_centre": np.array([abs((2 * index + 1) / len(pool.truths[n]) - 1) for n, index in pool.places]),
    }
    cold = Pool(len(pool.images), arrays, {"thumbnails": arrays["thumbnails"][:0]}, seed=seed)
    rows = [int(choice.row) for choice in STRATEGIES[RECIPE.cold_start](cold, count=BATCH, rng=rng)]
    examples, model = pool.examples(rows), trained(pool.untrained(seed), pool.examples(rows), seed)

    resnet = pool.card.model_copy(update={"architecture": ResUNetArchitecture(stages=2, width=16)})
    pretrained = Model.new(resnet, seed=seed, device=DEVICE)
    assert isinstance(pretrained.network, ResUNet)
    pretrained.network.load_imagenet(None)
    thick = pool.card.model_copy(update={"plan": replace(pool.plan, channels=3 * pool.plan.channels)})
    images = with_neighbours(pool)
    thick_examples = [Example(images[row], example.target) for row, example in zip(rows, examples, strict=True)]
    adam = RECIPE.model_copy(update={"muon_rate": 0})
    models = {
        "defaults": model,
        "no blending of slices": Model(model.card.model_copy(update={"blends_slices": False}), model.network),
        "random cold start": trained(pool.untrained(seed), pool.examples(rng.choice(len(images), BATCH, False)), seed),
        "Adam alone": trained(pool.untrained(seed), examples, seed, adam),
        "weight averaging": averaged(pool.untrained(seed), examples, seed),
        "ImageNet encoder": trained(pretrained, examples, seed, adam),
    }
    found = {name: dice(masks_of(variant, held), held) for name, variant in models.items()}
    found["largest component only"] = dice(map(largest_part, masks_of(model, held)), held)
    variant = trained(Model.new(thick, seed=seed, device=DEVICE), thick_examples, seed)
    found["neighbours as channels"] = dice(masks_of(variant, held, with_neighbours(held)), held)
    return found, model, rows


def second_round(pool: Slices, held: Slices, seed: int, model: Model, known: list[int]) -> dict[str, float]:
    rng, network = np.random.default_rng([seed, 2]), model.network.for_inference()
    rows = [row for row in range(len(pool.images)) if row not in known]
    needs = {"entropy", "class_entropy", "doubt", "umap"}
    images, boxes = [pool.images[row] for row in rows], [pool.boxes[row] for row in rows]
    arrays = score_slices(network, images, boxes, needs, seed=seed, progress=quiet)[0]
    labelled = measure(network, [pool.images[r] for r in known], [pool.boxes[r] for r in known], ["doubt"], quiet)

    def picks(strategy: str, **changed: Array) -> list[int]:
        scored = Pool(len(rows), arrays | changed, labelled, RECIPE.candidates_per_pick, round=1, seed=seed)
        return [rows[choice.row] for choice in STRATEGIES[strategy](scored, count=BATCH, rng=rng)]

    apart: list[int] = []
    for row in (rows[at] for at in highest(arrays["entropy"], len(rows))):
        near = (other for other in known + apart if abs(other - row) <= KEPT_APART)
        if len(apart) < BATCH and all(pool.places[other][0] != pool.places[row][0] for other in near):
            apart.append(row)
    noisy = np.log(class_balanced(arrays["class_entropy"])) + rng.gumbel(0, 0.1, len(rows))
    batches = {name: picks(name) for name in ("entropy-cover", "entropy-umap", "entropy", "random")}
    batches |= {
        "entropy-umap, class-wise and noisy": picks("entropy-umap", entropy=noisy),
        "entropy, kept apart": apart,
    }
    courses = {name: pool.examples(known + batch) for name, batch in batches.items()}

    # Confirmed slices are too far apart to interpolate between, so their neighbours get the model's own masks.
    masks, confirmed = list(masks_of(model, pool)), known + batches["entropy-cover"]
    beside = sorted({row + step for row in confirmed for step in (-1, 1)} & set(rows) - set(confirmed))
    guessed = [pool.example(row, masks[pool.places[row][0]][pool.places[row][1]]) for row in beside[::2]]
    courses["entropy-cover, and self-training"] = courses["entropy-cover"] + guessed
    return {
        name: dice(masks_of(trained(model, training_set, seed), held), held) for name, training_set in courses.items()
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "ablations.csv")
    arguments = parser.parse_args()
    name, out = arguments.data.name, arguments.out
    training, validation = hold_out(pool_cases(arguments.data, arguments.classes)[:MAX_VOLUMES], 1 / 3)
    pool = Slices(training)
    held = Slices(validation, pool.plan)

    table = pd.read_csv(out) if out.exists() else pd.DataFrame(columns=["data", "seed", "round", "variant", "dice"])
    for seed in sorted(set(range(arguments.seeds)) - set(table.loc[table["data"] == name, "seed"])):
        first, model, rows = first_round(pool, held, seed)
        for number, found in enumerate([first, second_round(pool, held, seed, model, rows)], 1):
            for variant, value in found.items():
                table.loc[len(table)] = [name, seed, number, variant, round(value, 4)]
        table.to_csv(out, index=False)
    for number, default in DEFAULTS.items():
        by_seed = table[(table["data"] == name) & (table["round"] == number)].pivot(index="seed", columns="variant")
        for variant, values in by_seed["dice"].astype(float).items():
            change = Estimate.of((values - by_seed["dice"][default]).to_numpy(float))
            print(f"Round {number}, {variant}: {values.mean():.3f}, {change.mean:+.3f} ± {change.margin:.3f}")


if __name__ == "__main__":
    main()
