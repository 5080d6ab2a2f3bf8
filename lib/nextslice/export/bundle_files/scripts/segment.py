"""From an image file to its mask, with MONAI's readers and a copy of nextslice's own inference code."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import SaveImage, Transform

if TYPE_CHECKING:  # the originals of the files that an export copies into this folder
    from nextslice.images.intensity import Intensity
    from nextslice.images.slicing import Slicing, slicing_axis
    from nextslice.inference.plan import Plan
    from nextslice.inference.prediction import Scan, Segmenter
else:
    from .intensity import Intensity
    from .plan import Plan
    from .prediction import Scan, Segmenter
    from .slicing import Slicing, slicing_axis

PICTURES = (".png", ".jpg", ".jpeg")
SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha", *PICTURES)
PICTURE_AFFINE = np.diag([-1.0, -1.0, 1.0, 1.0])


class _Grid(NamedTuple):
    shape: tuple[int, int, int]
    matrix: Any


class Segment(Transform):
    """Takes a channels-first `MetaTensor`, and gives one channel of class values on the same grid."""

    def __init__(self, network: torch.nn.Module, plan: dict[str, Any]) -> None:
        intensity = plan["intensity"] and tuple(Intensity(**channel) for channel in plan["intensity"])
        inputs = Plan(plan["size"], plan["spacing_mm"], plan["channels"], intensity, plan["stretch"])
        self.segmenter, self.plane = Segmenter(network, inputs, plan["values"], plan["blends_slices"]), plan["plane"]

    def __call__(self, image: MetaTensor) -> MetaTensor:
        voxels, affine, channels = image.numpy(), image.affine.numpy(), self.segmenter.plan.channels
        if str(image.meta.get("filename_or_obj", "")).lower().endswith(PICTURES):
            voxels, affine = voxels[: 3 if len(voxels) >= 3 and channels == 3 else 1], PICTURE_AFFINE
            voxels = voxels.repeat(3, axis=0) if (len(voxels), channels) == (1, 3) else voxels
        if len(voxels) != channels:
            raise ValueError(f"The image has {len(voxels)} channel(s), and the model takes {channels}.")
        voxels = voxels if voxels.ndim == 4 else voxels[..., None]
        grid = _Grid(voxels.shape[1:], affine)
        mask = self.segmenter.mask(Scan(voxels, Slicing.of(grid, slicing_axis(grid, self.plane))))
        return MetaTensor(mask.reshape(1, *image.shape[1:]), meta=dict(image.meta))


def segment_folder(load: Transform, segment: Segment, images: str, out: str) -> None:
    """No file is ever written over."""
    paths = [path for path in sorted(Path(images).rglob("[!.]*")) if path.name.lower().endswith(SUFFIXES)]
    if not paths:
        raise FileNotFoundError(f"{images} holds no {', '.join(SUFFIXES)} file.")
    for path in paths:
        suffix = next(suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix))
        stem, ending = (
            Path(out) / str(path.relative_to(images))[: -len(suffix)],
            ".png" if suffix in PICTURES else suffix,
        )
        if Path(f"{stem}{ending}").exists():
            raise FileExistsError(f"{stem}{ending} exists. Choose another output_dir.")
        stem.parent.mkdir(parents=True, exist_ok=True)
        try:
            mask = segment(load(path))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        SaveImage(output_ext=ending, output_dtype=np.uint8, resample=False)(mask, filename=str(stem))
