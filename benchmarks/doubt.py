"""Whether `predict`'s doubt and warnings find the held-out cases on which a model fails.

python benchmarks/doubt.py DATA --out benchmarks/results/doubt.csv [--splits lgg_flair:CS,busi]

Each split trains one round with the default settings, on 48 random slices of which 40 show the structure.
`lgg_flair:CS` holds out that hospital; a set's name alone holds out a third of its cases.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from nextslice.arrays import Array
from nextslice.cli import main as nextslice
from nextslice.images.formats.files import read_file, split_suffix
from nextslice.images.masks.counting import dice
from nextslice.images.slicing import planes
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.service import Sender
from nextslice.methods import parse_settings
from nextslice.study import Study

SPLITS = "lgg_flair:CS,lgg_flair:DU,lgg_flair:FG,lgg_flair:HT,busi,kvasir_seg"
WITH_STRUCTURE, WITHOUT = 40, 8
FAILED_BELOW = 0.5


def truth(folder: Path, name: str) -> Array:
    [path] = (folder / "labels").glob(f"{name}.*")
    return read_file(path).voxels[0] > 0


def train(folder: Path, images: Path, state: Path) -> None:
    study = Study(images, parse_settings({"labels": "target", "state_dir": state, "auto_train": False}), inline=True)
    try:
        study.start()
        slices = [
            (case.name, index, plane.astype(np.uint8))
            for case in study.images.dataset.cases
            for index, plane in enumerate(planes(truth(folder, case.name), case.volume.axis))
        ]
        slices = [slices[row] for row in np.random.default_rng(0).permutation(len(slices))]
        empty = [each for each in slices if not each[2].any()][:WITHOUT]
        shown = [each for each in slices if each[2].any()][: WITH_STRUCTURE + WITHOUT - len(empty)]
        ids = study.classes.current.ids
        for name, index, plane in shown + empty:
            annotation = Annotation({index: plane}, ids, ids, {index: SliceAnswer()})
            study.labels.answer(study.images.find(name), annotation, Sender("simulated"))
        task = study._scheduler.train(score=False)
        while task in study._scheduler.active:
            time.sleep(0.5)
    finally:
        study.close()


def measure(data: Path, split: str, work: Path) -> pd.DataFrame:
    name, _, hospital = split.partition(":")
    files = sorted((data / name / "images").iterdir())
    held_out = [path for path in files if path.name.startswith(hospital)] if hospital else files[::3]
    for path in files:
        link = work / ("held-out" if path in held_out else "pool") / path.name
        link.parent.mkdir(exist_ok=True)
        link.write_bytes(path.read_bytes())
    train(data / name, work / "pool", work / "state")
    words = [work / "held-out", "--model", work / "pool", "--state-dir", work / "state", "--out", work / "masks"]
    nextslice(["predict", *map(str, words)])
    rows = pd.read_csv(work / "masks/volumes.csv", dtype={"case": str})[["case", "voxels", "doubt", "warning"]]
    masks = {split_suffix(path.name)[0]: path for path in (work / "masks").iterdir()}
    pairs = [(read_file(masks[case]).voxels[0] > 0, truth(data / name, case)) for case in rows["case"]]
    scores = [dice(*each) for each in pairs]
    return rows.assign(set=name, split=split, dice=np.round(scores, 3), warning=rows["warning"].notna())


def summary(rows: pd.DataFrame) -> str:
    """A case is pointed out if it has a warning, or is in the fifth of its split with the most doubt, rounded up."""
    doubts = rows.groupby("split")["doubt"]
    is_doubted = doubts.rank(ascending=False, method="max") <= np.ceil(doubts.transform("size") / 5)
    has_failed = rows["dice"] < FAILED_BELOW
    counts = {
        "cases": pd.Series(1, rows.index),
        "failed": has_failed,
        "failed, pointed out": has_failed & (is_doubted | rows["warning"]),
        "in the fifth": is_doubted,
        "warned of": rows["warning"],
        "warned of, failed": has_failed & rows["warning"],
    }
    by_set = rows.groupby("set")
    ranks = by_set[["doubt", "dice"]].apply(lambda own: own["doubt"].corr(own["dice"], method="spearman"))
    table = pd.DataFrame(counts).groupby(rows["set"]).sum()
    return table.assign(dice=by_set["dice"].mean().round(2), spearman=ranks.round(2)).to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="The rows. Splits that it holds are not run again.")
    parser.add_argument("--splits", default=SPLITS)
    options = parser.parse_args()
    for split in options.splits.split(","):
        done = [pd.read_csv(options.out)] if options.out.exists() else []
        if not (done and split in set(done[0]["split"])):
            with tempfile.TemporaryDirectory() as work:
                pd.concat([*done, measure(options.data, split, Path(work))]).to_csv(options.out, index=False)
    print(summary(pd.read_csv(options.out)))


if __name__ == "__main__":
    main()
