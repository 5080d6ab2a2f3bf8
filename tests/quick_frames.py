"""Made-up frames for the quick model: a bright, smooth blot in speckle."""

import numpy as np
import PIL.Image

from nextslice.model.networks.hub import BY_NAME
from nextslice.model.quick.encoder import ENCODER

DINO = BY_NAME[ENCODER]
SIDE = 96


def blot(number):
    """A frame's mask, as rows and columns. Its outline takes over twice as long as a box."""
    rng = np.random.default_rng(number)
    rows, columns = np.indices((SIDE, SIDE))
    row, column = rng.uniform(31, 65, 2)
    return (np.hypot(rows - row, columns - column) < rng.uniform(26, 29)).astype(np.uint8)


def write_blots(folder, count):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        speckle = np.random.default_rng(number).integers(30, 110, (SIDE, SIDE))
        PIL.Image.fromarray(np.where(blot(number), 220, speckle).astype(np.uint8)).save(folder / f"{number}.png")


def dice(one, other):
    return 2 * np.sum((one > 0) & (other > 0)) / (np.count_nonzero(one) + np.count_nonzero(other))
