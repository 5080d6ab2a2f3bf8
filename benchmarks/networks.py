"""The default recipe's two networks on the same 48 labels, judged on validation patients. No test patient is read.

    python benchmarks/networks.py DATA/msd_heart atrium

Three rounds learn from 16, 32 and 48 slices that are drawn at random; in volumes, five in six show a structure.
`fixed` is the U-Net at its usual size and without mirroring. `unet` and `convnext` follow the rules of a study.
Finished runs are kept in --out, and are not run again.
"""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from bench_pool import DEVICE, RECIPE, Slices, pool_cases, trained
from options import parser_for

from nextslice.benchmark.cases import Case
from nextslice.benchmark.splits import hold_out
from nextslice.images.summary import intensities, thumbnails
from nextslice.model.inference.model import Model, scan_for
from nextslice.model.inference.plan import is_ct
from nextslice.model.training import planning
from nextslice.model.training.ct_window import tissues_in
from nextslice.model.training.recipes import Recipe
from nextslice.model.training.shapes import shapes_in

ROUNDS = (16, 32, 48)
MAX_CASES = 240
RECIPES = {
    "fixed": RECIPE.model_copy(update={"follows_labels": False, "mirrors_by_evidence": False}),
    "unet": RECIPE,
    "convnext": RECIPE.pretrained or RECIPE,
}


def labelled_rows(cases: Sequence[Case], seed: int) -> list[int]:
    shows = np.array([bool(classes) for case in cases for classes in case.present])
    rows = np.random.default_rng(seed).permutation(len(shows))
    if len(shows) == len(cases):
        return rows[: ROUNDS[-1]].tolist()
    full, blank = rows[shows[rows]].tolist(), rows[~shows[rows]].tolist()
    return [blank.pop() if number % 6 == 5 and blank else full.pop() for number in range(ROUNDS[-1])]


def evidence_of(pool: Slices, rows: Sequence[int]) -> planning.Evidence:
    scales = list(map(intensities, pool.volumes))
    small = np.concatenate(list(map(thumbnails, pool.volumes, [case.axis for case in pool.cases], scales)))
    places = [pool.places[row] for row in rows]
    shapes = [shapes_in(pool.truths[number][index], pool.slicings[number].spacing_mm) for number, index in places]
    values = [slicing.stack(image.voxels[0]) for slicing, image in zip(pool.slicings, pool.volumes, strict=True)]
    tissues = [tissues_in(values[n][index], pool.truths[n][index]) for n, index in places] if is_ct(scales) else []
    return planning.Evidence(pool.slicings, scales, small, shapes, pool.cases[0].classes, [], tissues)


def dice_by_class(model: Model, cases: Sequence[Case]) -> pd.DataFrame:
    """Return a row for each case. A class that is in neither mask is NaN."""
    segmenter, rows = model.segmenter(), []
    for case in cases:
        ours, theirs = segmenter.mask(scan_for(model.card.plan, case.image.read(), case.axis)), case.truth()
        pairs = [(ours == value, theirs == value) for value in segmenter.values]
        rows.append([2 * (a & b).sum() / (a.sum() + b.sum()) if (a | b).any() else np.nan for a, b in pairs])
    return pd.DataFrame(rows)


def run(recipe: Recipe, training: Sequence[Case], validation: Sequence[Case], seed: int) -> dict[str, object]:
    rows = labelled_rows(training, seed)
    evidence = evidence_of(Slices(training), rows[: ROUNDS[0]])
    recipe = planning.with_mirroring(recipe, evidence)
    pool = Slices(training, planning.plan_for(evidence, recipe))
    recipe = planning.with_context(recipe, pool.plan, evidence)
    model = Model.new(pool.card.model_copy(update={"architecture": recipe.architecture}), seed=seed, device=DEVICE)
    model.network.load_imagenet(None)
    started = time.process_time()
    for number, count in enumerate(ROUNDS):
        model = trained(model, pool.examples(rows[:count]), len(ROUNDS) * seed + number, recipe)
    seconds, dice = (time.process_time() - started) / len(ROUNDS), dice_by_class(model, validation)
    return {
        "size": max(pool.plan.size),
        "dice": round(dice.mean(axis=1).mean(), 4),
        "worst_class": round(dice.mean().min(), 4),
        "cpu_seconds_a_round": round(seconds, 1),
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--networks", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--out", type=Path, default=Path("networks.csv"))
    arguments = parser.parse_args()
    training, validation = hold_out(pool_cases(arguments.data, arguments.classes)[:MAX_CASES], 1 / 4)
    rows = pd.read_csv(arguments.out).to_dict("records") if arguments.out.exists() else []
    for seed in range(arguments.seeds):
        for name in arguments.networks:
            about = {"data": arguments.data.name, "device": DEVICE.type, "network": name, "seed": seed}
            if not any(about.items() <= row.items() for row in rows):
                rows.append(about | run(RECIPES[name], training, validation, seed))
                pd.DataFrame(rows).to_csv(arguments.out, index=False)
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
