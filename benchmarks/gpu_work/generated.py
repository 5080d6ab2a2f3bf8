"""Write small generated data sets, and random weights in the place of the pretrained ones."""

import argparse
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import torch
from safetensors.torch import save_file

from gpu_work.plan import ATTO, DINO, GENERATED, RESNET, TINY
from nextslice.cli.demo.phantoms import write_phantoms
from nextslice.model.networks import imagenet
from nextslice.model.networks.hub import WEIGHTS

FRAMES, VOLUMES, SIDE = 32, 3, 96


def write_frames(folder: Path) -> None:
    """Three colour frames in four have a red blot. They are not square, so that a swap of axes shows."""
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[: SIDE - 16, :SIDE]
    table = ["image,class"]
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True)
    for number in range(FRAMES):
        row, column = rng.uniform(25, SIDE - 40, 2)
        blot = (np.hypot(rows - row, columns - column) < rng.uniform(12, 20)) & bool(number % 4)
        pixels = np.where(blot[..., None], [200, 40, 40], [150, 130, 90]) + rng.normal(0, 8, (*blot.shape, 3))
        PIL.Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"images/{number:02d}.png")
        PIL.Image.fromarray(blot.astype(np.uint8)).save(folder / f"labels/{number:02d}.png")
        table.append(f"{number:02d}.png,{GENERATED['frames'] if blot.any() else 'normal'}")
    (folder / "classes.csv").write_text("\n".join(table) + "\n")


def write_weights(folder: Path) -> None:
    torch.manual_seed(0)
    for name in (ATTO, TINY, DINO, RESNET):
        (folder / name).mkdir(parents=True)
        save_file(imagenet.untrained(name).state_dict(), folder / name / WEIGHTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    partial = folder.with_suffix(".partial")
    for old in (folder, partial):
        shutil.rmtree(old, ignore_errors=True)
    write_frames(partial / "frames")
    write_phantoms(partial / "volumes", VOLUMES)
    write_weights(partial / "weights")
    partial.rename(folder)


if __name__ == "__main__":
    main()
