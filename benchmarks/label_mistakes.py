"""Plant slips among a simulated annotator's labels, and count how many "Labels to look at again" lists.

python benchmarks/label_mistakes.py DATA/msd_hippocampus anterior,posterior [--conf device=cpu ...]

After the clean rounds, one label in four that shows a structure is shifted, emptied or given another class.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from numpy.random import Generator
from options import parser_for

from nextslice.arrays import Mask
from nextslice.benchmark.cases import lay_out, pair
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.splits import hold_out
from nextslice.images.slicing import planes

BATCH_SIZE, CLEAN_ROUNDS, ROUNDS, ONE_IN = 8, 3, 7, 4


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
    classes, rng = options.classes.split(","), np.random.default_rng(0)
    pool = hold_out(pair(options.data / "images", options.data / "labels", classes))[0]
    cases = {pool[row].name: pool[row] for row in rng.permutation(len(pool))[: options.cases]}
    kinds = itertools.cycle(["shifted", "emptied", "swapped"] if len(classes) > 1 else ["shifted", "emptied"])
    planted, shown = {}, itertools.count()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        conf = {"labels": options.classes, "state_dir": folder / "state", "auto_train": False, "draw_map": False}
        conf |= dict(each.split("=", 1) for each in options.conf)
        with LocalServer(lay_out(list(cases.values()), folder / "pool"), conf, log=folder / "log") as server:
            client = server.client
            client.wait()
            for number in range(ROUNDS):
                for sample in filter(None, (client.next_sample() for _ in range(BATCH_SIZE))):
                    case, [index] = cases[sample.volume], sample.slices
                    mask, label = np.zeros_like(truth := case.truth()), planes(truth, case.axis)[index]
                    if number >= CLEAN_ROUNDS and label.any() and next(shown) % ONE_IN == 0:
                        planted[case.name, index] = next(kinds)
                        label = spoilt(label, planted[case.name, index], len(classes), rng)
                    planes(mask, case.axis)[index] = label
                    client.submit(case.name, mask, case.served_layout, slices=[index])
                client.call("POST", "/train/segmentation?run_sync=true")
                client.wait()
            suspects = client.call("GET", "/nextslice/api/overview").json()["suspects"]
    listed = {(card["volume"], card["slice"]) for card in suspects["first"]}
    found = len(listed & planted.keys())
    print(f"{options.data.name}: {found} of {len(planted)} slips are listed, and {len(listed) - found} good labels.")
    for card in suspects["first"]:
        print(f"  {planted.get((card['volume'], card['slice']), 'good')}: {card['reason']}")
    print("Missed:", ", ".join(kind for at, kind in planted.items() if at not in listed) or "none")


if __name__ == "__main__":
    main()
