"""A round's scoring and selection, beside a bare forward pass and MONAI Label's scoring. And what the sketch loses.

    python benchmarks/scoring.py DATA/msd_heart atrium

The model is the default recipe's, trained for one round on 16 random slices. Ours and the bare pass are warm, and are
timed in turn. MONAI Label's scoring is timed once.
"""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from bench_pool import DEVICE, RECIPE, Slices, bare_pass, pool_cases, quiet, seconds, trained
from epistemic import epistemic_scoring
from options import parser_for

from nextslice.dataset.settings import Settings
from nextslice.model.inference.forward import stacked
from nextslice.model.networks.base import Network
from nextslice.model.networks.devices import prediction_batch
from nextslice.model.scoring.forward import measure
from nextslice.model.scoring.neighbours import nearest
from nextslice.model.scoring.pool import score_slices
from nextslice.rounds.scheduler import MAP_ARRAYS
from nextslice.strategies import Pool
from nextslice.strategies.registry import DEFAULT_STRATEGY, STRATEGIES

NEIGHBOURS = 15
LABELS = 16
CASES = {
    "the default, until its picks are out": (DEFAULT_STRATEGY, frozenset({"entropy", "sketch"})),
    "the default, until the dashboard's map is drawn too": (DEFAULT_STRATEGY, MAP_ARRAYS),
    "entropy-umap": ("entropy-umap", frozenset[str]()),
}


def select(network: Network, slices: Slices, name: str, more: frozenset[str]) -> None:
    strategy = STRATEGIES[name]
    arrays = score_slices(network, slices.images, slices.boxes, strategy.needs | more, seed=0, progress=quiet)[0]
    labelled = {key: values[:LABELS] for key, values in arrays.items()}
    pool = Pool(len(slices.images), arrays, labelled, RECIPE.candidates_per_pick)
    strategy(pool, count=Settings.parse({}).batch_size, rng=np.random.default_rng(0))


@torch.inference_mode()
def compare(network: Network, slices: Slices, repeats: int, theirs: float) -> None:
    batches = stacked(slices.images, DEVICE).split(prediction_batch(slices.plan.size, DEVICE))
    works = {name: partial(select, network, slices, *case) for name, case in CASES.items()}
    works["entropy-umap"]()  # compiles UMAP
    bare, ours = list[float](), {name: list[float]() for name in works}
    for _ in range(repeats):
        bare.append(seconds(lambda: bare_pass(network, batches)))
        for name, work in works.items():
            ours[name].append(seconds(work))
    print(f"Bare pass: {statistics.median(bare):.2f} s. MONAI Label's epistemic scoring: {theirs:.1f} s")
    for name, times in ours.items():
        ratio, own = np.median(np.divide(times, bare)), statistics.median(times)
        print(f"{name}: {own:.2f} s, {ratio:.2f} × the bare pass, {own / theirs:.3f} × MONAI Label's")

    features = torch.cat([network(batch).bottleneck.flatten(1) for batch in batches]).cpu().numpy()
    sketches = measure(network, slices.images, slices.boxes, ["sketch"], quiet)["sketch"]
    exact, sketched = (nearest(rows, rows, NEIGHBOURS + 1, DEVICE)[0][:, 1:] for rows in (features, sketches))
    kept = np.mean([len(set(a) & set(b)) / NEIGHBOURS for a, b in zip(exact, sketched, strict=True)])
    print(f"The sketch of {features.shape[1]:,} features keeps {kept:.1%} of the {NEIGHBOURS} nearest neighbours")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    slices = Slices(pool_cases(arguments.data, arguments.classes))
    rows = np.random.default_rng(0).choice(len(slices.images), LABELS, replace=False)
    model = trained(slices.untrained(0), slices.examples(rows), 0)
    print(f"{len(slices.images)} slices of {slices.plan.size} on {DEVICE}, {torch.get_num_threads()} thread(s)")
    with tempfile.TemporaryDirectory() as folder:
        theirs = seconds(epistemic_scoring(model, slices.cases, Path(folder)))
    compare(model.network.for_inference(), slices, arguments.repeats, theirs)


if __name__ == "__main__":
    main()
