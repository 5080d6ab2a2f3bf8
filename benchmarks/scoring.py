"""What a round's scoring and `entropy-umap` selection cost beside a bare forward pass, and what the sketch loses.

    python benchmarks/scoring.py DATA/msd_heart atrium

The model is the default recipe's, trained for one round on 16 random slices. Both sides are warm, use the
same tuned network and batch size, and are timed in turn.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from nextslice.arrays import Array
from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import pair
from nextslice.benchmark.local_server import LocalServer
from nextslice.images.formats import read_image
from nextslice.images.slicing import Slicing
from nextslice.models.checkpoint import Model
from nextslice.models.devices import choose_device, prediction_batch
from nextslice.models.plan import Box
from nextslice.models.prediction import network_inputs
from nextslice.scoring.neighbours import nearest
from nextslice.scoring.pool import score_pool
from nextslice.settings import Settings
from nextslice.strategies import Pool
from nextslice.strategies.registry import STRATEGIES

NEIGHBOURS = 15


def train_model(data: Path, classes: str, device: torch.device) -> Model:
    with tempfile.TemporaryDirectory() as name:
        conf = {"labels": classes, "state_dir": Path(name, "state"), "strategy": "random", "batch_size": 16}
        with LocalServer(data / "images", conf, log=Path(name, "log")) as server:
            annotator = SimulatedAnnotator(server.client, pair(data / "images", data / "labels", classes.split(",")))
            for _ in range(16):
                annotator.label_next()
            server.client.wait()
            return Model.load(Path(server.client.call("GET", "/nextslice/rounds/1").json()["model"]), device)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with images/ and labels/")
    parser.add_argument("classes")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--threads", type=int, nargs="+", default=[torch.get_num_threads()])
    arguments = parser.parse_args()
    device = choose_device("auto")
    model = train_model(arguments.data, arguments.classes, device).tuned()
    network, plan = model.network, model.card.plan

    images: list[Array] = []
    boxes: list[Box] = []
    for case in pair(arguments.data / "images", arguments.data / "labels", None):
        image = read_image(case.image.paths)
        slicing = Slicing.of(image.layout.grid, image.layout.grid.slicing_axis("axial"))
        images += list(torch.cat(list(network_inputs(plan, image, slicing, 16))).half().numpy())
        boxes += [plan.box(slicing)] * (len(images) - len(boxes))
    batches = torch.from_numpy(np.stack(images)).to(device).float().split(prediction_batch(plan.size, device))
    strategy, arrays = STRATEGIES["entropy-umap"], {}

    def bare() -> None:
        for batch in batches:
            network(batch)

    def score_and_select() -> None:
        arrays.update(score_pool(network, images, boxes, strategy.needs, seed=0, progress=lambda *_: None)[0])
        pool = Pool(len(images), arrays, candidates_per_pick=4)
        strategy(pool, count=Settings.parse({}).batch_size, rng=np.random.default_rng(0))

    score_and_select()
    print(f"{len(images)} slices of {plan.size} on {device}")
    for threads in arguments.threads:
        torch.set_num_threads(threads)
        pairs = [(seconds(bare), seconds(score_and_select)) for _ in range(arguments.repeats)]
        ratios = sorted(ours / theirs for theirs, ours in pairs)
        print(
            f"{threads} thread(s): bare pass {statistics.median(pair[0] for pair in pairs):.2f} s, "
            f"ratio {statistics.median(ratios):.3f} (median of {len(ratios)}; {ratios[0]:.3f} to {ratios[-1]:.3f})"
        )

    features = torch.cat([network(batch).bottleneck.flatten(1) for batch in batches]).cpu().numpy()
    exact, sketched = (nearest(rows, rows, NEIGHBOURS + 1, device)[0][:, 1:] for rows in (features, arrays["sketch"]))
    kept = np.mean([len(set(a) & set(b)) / NEIGHBOURS for a, b in zip(exact, sketched, strict=True)])
    print(f"The sketch of {features.shape[1]:,} features keeps {kept:.1%} of the {NEIGHBOURS} nearest neighbours")


if __name__ == "__main__":
    main()
