"""Small scans of a body with an organ in it, which a tiny network learns in a moment."""

import csv

import numpy as np

from nextslice.cli import main
from tests.helpers import eventually, save

SHAPE = (32, 32, 4)
AFFINE = np.diag([2.0, 2.0, 5.0, 1.0])
TINY = {"labels": "organ", "network": "unet", "width": 4, "steps": 40, "threads": 1, "sam": False, "auto_train": False}


def phantom(seed):
    """Return a CT in Hounsfield units, and its mask."""
    rng = np.random.default_rng(seed)
    x, y, _ = np.indices(SHAPE)
    across, down = rng.uniform(13, 18, 2)
    mask = (np.hypot(x - across, y - down) < rng.uniform(4, 6)).astype(np.uint8)
    body = np.where(np.hypot(x - 15.5, y - 15.5) < 14, 150.0 * mask - 50, -1000)
    return (body + rng.normal(0, 10, SHAPE)).astype(np.int16), mask


def fill(bench, names):
    """Write a phantom under each name, and return the masks."""
    masks = {}
    for name in names:
        voxels, masks[name] = phantom(list(name.encode()))
        save(bench.images / f"{name}.nii.gz", voxels, AFFINE)
    return masks


def finish(bench, name, mask, author="ann"):
    bench.submit(name, mask, slices="all", author=author)
    bench.sign(name, author)


def train(bench):
    task = bench.scheduler.train(score=False)
    eventually(lambda: task not in bench.scheduler.active)
    assert task.report.status == "DONE", task.report.message


def command(bench, name, *words, out):
    main([name, str(bench.images), "--state-dir", str(bench.state), "--out", str(out), *map(str, words)])
    return out


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))
