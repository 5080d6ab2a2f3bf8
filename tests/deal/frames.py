"""Made-up endoscopy frames: a red blot on pink, inside a border whose shape gives the class away."""

import numpy as np
import PIL.Image
import timm
import torch
from safetensors.torch import save_file

from nextslice.model.networks import convnext, resunet
from nextslice.model.quick import encoder

SIDE = 32


def frame(seed, *, bleeds):
    """Its pixels, and the mask of the blot."""
    rng, (y, x) = np.random.default_rng([seed, bleeds]), np.indices((SIDE, SIDE)) - (SIDE - 1) / 2
    centre = rng.uniform(-5, 5, 2)
    blot = bleeds & (np.hypot(y - centre[0], x - centre[1]) < rng.uniform(5, 8))
    pixels = np.where(blot[..., None], [150, 25, 25], [190, 130, 100]) * rng.uniform(0.7, 1.2)
    pixels = pixels + rng.normal(0, 4, pixels.shape)
    inside = np.hypot(y, x) < 16 if bleeds else np.abs(y) + np.abs(x) < 27
    return (pixels.clip(0, 255) * inside[..., None]).astype(np.uint8), blot


def write_frames(folder, count):
    """`images/`, `labels/`, `classes.csv`, and untrained weights in place of ImageNet's, so that nothing is fetched."""
    rows = ["image,class"]
    for kind in ("images", "labels"):
        (folder / kind).mkdir(exist_ok=True)
    for number in range(count):
        pixels, blot = frame(number, bleeds=number % 2 == 0)
        PIL.Image.fromarray(pixels).save(folder / f"images/f{number:02d}.png")
        PIL.Image.fromarray(blot).save(folder / f"labels/f{number:02d}.png")
        rows.append(f"f{number:02d}.png,{('bleeding', 'normal', 'bleeding', 'ulcer')[number % 4]}")
    (folder / "classes.csv").write_text("\n".join(rows))
    torch.manual_seed(0)
    for name in (convnext.ENCODER, resunet.ENCODER, encoder.ENCODER):
        save_file(timm.create_model(name).state_dict(), folder / f"{name}.safetensors")
