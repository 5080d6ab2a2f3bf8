"""A round's scoring, beside a bare forward pass and MONAI Label's scoring. And what the sketch loses.

    python benchmarks/scoring.py DATA/msd_heart atrium

A replayed study with the plain U-Net learns from 16 slices. Its further rounds have one step each, and their own
timings are set beside a bare pass over the same slices. MONAI Label's scoring is timed once.
"""

import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import torch
from epistemic import epistemic_scoring
from options import parser_for, pool_cases
from timing import DEVICE, bare_pass, seconds
from torch import Tensor

from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import lay_out
from nextslice.benchmark.replay import ReplayClient
from nextslice.model.inference.model import Model, scan_for
from nextslice.model.inference.prediction import NetworkInputs
from nextslice.model.networks.base import Network
from nextslice.model.networks.devices import prediction_batch
from nextslice.model.scoring.neighbours import nearest
from nextslice.model.scoring.sketch import sketch

NEIGHBOURS = 15
LABELS = 16


def kept_neighbours(network: Network, batches: list[Tensor]) -> float:
    """Return the share of each slice's nearest neighbours by its features that are also nearest by its sketch."""
    features = torch.cat([network(batch).bottleneck.float() for batch in batches])
    exact, sketched = (
        nearest(rows, rows, NEIGHBOURS + 1, DEVICE)[0][:, 1:]
        for rows in (features.flatten(1).cpu().numpy(), sketch(features).half().cpu().numpy())
    )
    return float(np.mean([len(set(a) & set(b)) / NEIGHBOURS for a, b in zip(exact, sketched, strict=True)]))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    cases = pool_cases(arguments.data, arguments.classes)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        conf = {"labels": arguments.classes, "state_dir": folder / "state", "auto_train": False, "threads": 1}
        conf |= {"network": "unet", "max_size": 128, "predict_ahead": False}
        with ReplayClient(lay_out(cases, folder / "pool"), conf) as client:
            annotator = SimulatedAnnotator(client, cases)
            for _ in range(LABELS):
                annotator.label_next()
            client.train()  # this one also compiles UMAP
            timings = [client.train(steps=1).timings for _ in range(arguments.repeats)]
            model = Model.load(Path(str(client.round(client.status().round).model)), DEVICE)
        (folder / "theirs").mkdir()
        theirs = seconds(epistemic_scoring(model, cases, folder / "theirs"))

    plan = model.card.plan
    network = model.network.for_inference()
    images = torch.cat([NetworkInputs(plan, scan_for(plan, case.image.read(), case.axis))[:] for case in cases])
    batches = list(images.to(DEVICE).split(prediction_batch(plan.size, DEVICE)))
    with torch.inference_mode():
        bare = median(seconds(lambda: bare_pass(network, batches)) for _ in range(arguments.repeats))
        kept = kept_neighbours(network, batches)
    print(f"{len(images)} slices of {plan.size} on {DEVICE}")
    print(f"Bare pass: {bare:.2f} s. MONAI Label's epistemic scoring: {theirs:.1f} s")
    # The estimate measures a part of the pool, which the scoring then does not run again. So its time counts too.
    for title, steps in (("With the estimate", ["review", "forward"]), ("And the map", ["review", "forward", "umap"])):
        own = median(sum(each[step] for step in steps) for each in timings)
        print(f"{title}: {own:.2f} s, {own / bare:.2f} × the bare pass, {own / theirs:.3f} × MONAI Label's")
    print(f"The sketch keeps {kept:.1%} of the {NEIGHBOURS} nearest neighbours")


if __name__ == "__main__":
    main()
