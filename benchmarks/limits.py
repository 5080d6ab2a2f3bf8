"""How often `predict` catches a wrong input, and how often it warns of an ordinary one. It trains nothing.

python benchmarks/limits.py DATA --out benchmarks/results/limits.csv

Two thirds of each set stand for a study. The others are given to its limits as they are, on a wrong scale, and with
their channels swapped; and so are the other sets' images.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images.discover import discover
from nextslice.images.slicing import Slicing
from nextslice.images.summary import intensities
from nextslice.model.inference.likeness import described_slices
from nextslice.model.inference.limits import Experience, Limits, shows_air, traits_of_scan
from nextslice.model.inference.plan import Plan
from nextslice.model.inference.prediction import Scan

MODALITIES = {
    **dict.fromkeys(("msd_heart", "msd_hippocampus", "promise12", "lgg_flair"), "MR"),
    **dict.fromkeys(("kvasir_seg", "wcebleedgen"), "endoscopy"),
    **{"openkbp_neck": "CT", "busi": "ultrasound", "dsb_nuclei": "microscopy"},
}
MOST_IMAGES = 180
FROM_EACH_OTHER_SET = 15
THRESHOLDS = np.arange(15, 41) / 10


def read(folder: Path) -> list[tuple[Scan, bool]]:
    """Return a seeded sample of a set, each with only the slices that the limits look at, and whether it is placed."""
    sources = discover(folder / "images").sources
    found = []
    for row in np.random.default_rng(1).permutation(len(sources))[:MOST_IMAGES]:
        image = sources[row].read()
        axis = image.layout.grid.slicing_axis("axial")
        voxels = image.voxels.take(described_slices(image.voxels.shape[1 + axis]), axis=1 + axis)
        found.append((Scan(voxels, Slicing.of(image.layout.grid, axis), intensities(image)), image.layout.is_placed))
    return found


def limits_of(study: list[tuple[Scan, bool]]) -> tuple[Plan, Limits]:
    scans = [scan for scan, _ in study]
    ranges = [scan.intensity for scan in scans if scan.intensity]
    plan = Plan.of([scan.slicing for scan in scans], ranges, max_size=192)
    traits = tuple(traits_of_scan(scan, plan) for scan in scans)
    return plan, Limits(plan, Experience((), (), 0, 0, traits, float(np.mean(list(map(shows_air, ranges))))))


def spoilt(scan: Scan, modality: str) -> Iterator[tuple[str, Array]]:
    """Yield the kind of each mistake that this scan can suffer, and the voxels after it."""
    voxels = scan.voxels.astype(np.float32)
    if modality == "CT":
        scaled = [(voxels + 1024).clip(0), ((voxels + 160) / 400).clip(0, 1) * 255]
    else:
        scaled = [voxels * 257, voxels * 16, voxels / 255]
    yield from (("wrong scale", each) for each in scaled)
    if len(voxels) == 3 and np.abs(voxels[0] - voxels[2]).mean() > 1:
        yield "swapped channels", voxels[::-1]


def judge(limits: Limits, plan: Plan, scan: Scan, is_placed: bool, original: Scan | None = None) -> dict[str, object]:
    try:
        fitted = limits.fit(scan, is_placed=is_placed)
    except UserError as error:
        return {"outcome": "channel count" if "channel(s)" in str(error) else "refused", "strangeness": np.inf}
    is_strange = any("unlike" in each for each in fitted.warnings)
    outcome = "strange" if is_strange and len(fitted.warnings) == 1 else "warned" if fitted.warnings else "passed"
    if original and np.abs(given(fitted.scan, plan) - given(original, plan)).mean() < 0.02:
        outcome = "put right"
    return {"outcome": outcome, "strangeness": round(fitted.strangeness, 2)}


def given(scan: Scan, plan: Plan) -> Array:
    """What the network gets of a scan's first slice."""
    assert scan.intensity
    return plan.prepare(scan.slicing.stack(scan.voxels)[:1], scan.intensity, plan.box(scan.slicing)).numpy()


def measure(data: Path) -> pd.DataFrame:
    sets = {name: read(data / name) for name in MODALITIES}
    rows = []
    for name, images in sets.items():
        count = 2 * len(images) // 3
        plan, limits = limits_of(images[:count])
        for number, (scan, is_placed) in enumerate(images[count:]):
            rows.append({"set": name, "kind": "ordinary", "from": name} | judge(limits, plan, scan, is_placed))
            for kind, voxels in spoilt(scan, MODALITIES[name]) if number < FROM_EACH_OTHER_SET else ():
                wrong = Scan(voxels, scan.slicing)
                rows.append({"set": name, "kind": kind, "from": name} | judge(limits, plan, wrong, is_placed, scan))
        for other in sorted(sets.keys() - {name}):
            kind = "another body part" if MODALITIES[other] == MODALITIES[name] else "another modality"
            for scan, is_placed in sets[other][:FROM_EACH_OTHER_SET]:
                rows.append({"set": name, "kind": kind, "from": other} | judge(limits, plan, scan, is_placed))
    return pd.DataFrame(rows)


def is_caught(rows: pd.DataFrame, threshold: float | pd.Series) -> pd.Series:
    by_strangeness = rows["outcome"].isin(["strange", "passed"])
    return ~by_strangeness | (rows["strangeness"] > threshold)


def best_threshold(rows: pd.DataFrame) -> float:
    """The one with the fewest false warnings and misses together, as shares that count each set alike."""
    is_ordinary = rows["kind"] == "ordinary"
    errors = [(is_caught(rows, t) == is_ordinary).groupby([rows["set"], is_ordinary]).mean().sum() for t in THRESHOLDS]
    return THRESHOLDS[np.argmin(errors)]


def shares(rows: pd.DataFrame, caught: pd.Series) -> str:
    counts = caught.groupby([rows["set"], rows["kind"]]).agg(["sum", "size"])
    counts = pd.concat([counts, pd.concat({"all": counts.groupby("kind").sum()})])
    return (counts["sum"].astype(str) + " of " + counts["size"].astype(str)).unstack().fillna("").to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="The rows. If it exists, they are only summed up.")
    options = parser.parse_args()
    if not options.out.exists():
        measure(options.data).to_csv(options.out, index=False)
    rows = pd.read_csv(options.out)
    rows = rows[rows["outcome"] != "channel count"]  # these are refused at once, and would flatter the figures
    print("Put right, refused or warned of, as released:", shares(rows, rows["outcome"] != "passed"), sep="\n")
    thresholds = {name: float(best_threshold(rows[rows["set"] != name])) for name in MODALITIES}
    print(f"With the threshold that is best on the other sets, {thresholds}:")
    print(shares(rows, is_caught(rows, rows["set"].map(thresholds))))


if __name__ == "__main__":
    main()
