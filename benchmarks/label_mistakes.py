"""Plant slips among a simulated annotator's labels, and count how many "Labels to look at again" lists.

python benchmarks/label_mistakes.py DATA/msd_hippocampus anterior,posterior [--conf device=cpu ...]

After the clean rounds, one label in four that shows a structure is shifted, emptied or given another class.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from numpy.random import Generator
from options import parser_for, pool_cases

from nextslice.arrays import Mask
from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import lay_out
from nextslice.benchmark.replay import ReplayClient

BATCH_SIZE = 8
CLEAN_ROUNDS = 3
ROUNDS = 7
ONE_IN = 4


def spoilt(label: Mask, kind: str, classes: int, rng: Generator) -> Mask:
    if kind == "swapped":
        return np.where(label > 0, label % classes + 1, 0).astype(np.uint8)
    if kind == "emptied":
        return np.zeros_like(label)
    width = np.sqrt(np.count_nonzero(label) / len(np.unique(label[label > 0])))
    distance, angle = max(3, width * rng.uniform(0.4, 1)), rng.uniform(0, 2 * np.pi)
    return np.roll(label, (round(distance * np.cos(angle)), round(distance * np.sin(angle))), axis=(0, 1))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--cases", type=int, help="use only so many of the pool's cases")
    parser.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    classes = options.classes.split(",")
    rng = np.random.default_rng(0)
    pool = pool_cases(options.data, options.classes)
    cases = [pool[row] for row in rng.permutation(len(pool))[: options.cases]]
    kinds = itertools.cycle(["shifted", "emptied", "swapped"] if len(classes) > 1 else ["shifted", "emptied"])
    planted = {}
    with_structure = itertools.count()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        conf = {"labels": options.classes, "state_dir": folder / "state", "auto_train": False, "draw_map": False}
        conf |= {"threads": 1} | dict(each.split("=", 1) for each in options.conf)
        with ReplayClient(lay_out(cases, folder / "pool"), conf) as client:
            annotator = SimulatedAnnotator(client, cases)
            for number in range(ROUNDS):
                for request in filter(None, (client.next_request() for _ in range(BATCH_SIZE))):
                    [index] = request.slices
                    label = annotator.pictures(request.volume)[index]
                    if number >= CLEAN_ROUNDS and label.any() and next(with_structure) % ONE_IN == 0:
                        planted[request.volume, index] = next(kinds)
                        label = spoilt(label, planted[request.volume, index], len(classes), rng)
                    annotator.send(request.id, {index: label})
                client.train()
            suspects = client.study.dashboard.overview().suspects.first
    listed = {(card.volume, card.slice) for card in suspects}
    found = len(listed & planted.keys())
    print(f"{options.data.name}: {found} of {len(planted)} slips are listed, and {len(listed) - found} good labels.")
    for card in suspects:
        print(f"  {planted.get((card.volume, card.slice), 'good')}: {card.reason}")
    print("Missed:", ", ".join(kind for at, kind in planted.items() if at not in listed) or "none")


if __name__ == "__main__":
    main()
