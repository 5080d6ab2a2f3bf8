"""From an image file to its mask, with MONAI's readers and a copy of nextslice's own inference code."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import PIL.ExifTags
import PIL.Image
import torch
from monai.data import Dataset, MetaTensor
from monai.inferers import Inferer
from monai.transforms import MapTransform, SaveImage

if TYPE_CHECKING:  # the originals of the files that an export copies into this folder
    from nextslice.images.intensity import Intensity
    from nextslice.images.slicing import FLIPPED_AXES, Slicing, slicing_axis, turned_upright
    from nextslice.model.inference.plan import Plan
    from nextslice.model.inference.prediction import Scan, Segmenter
else:
    from .intensity import Intensity
    from .plan import Plan
    from .prediction import Scan, Segmenter
    from .slicing import FLIPPED_AXES, Slicing, slicing_axis, turned_upright

PICTURES = (".png", ".jpg", ".jpeg")
SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha", *PICTURES)
PICTURE_AFFINE = np.diag([-1.0, -1.0, 1.0, 1.0])


class _Grid(NamedTuple):
    shape: tuple[int, int, int]
    matrix: Any


class Upright(MapTransform):
    """Turns a picture as its EXIF orientation says, as viewers show it."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        for key in self.key_iterator(data):
            if _is_picture(image := data[key]):
                with PIL.Image.open(image.meta["filename_or_obj"]) as picture:
                    orientation = picture.getexif().get(PIL.ExifTags.Base.Orientation, 1)
                turned = turned_upright(
                    np.moveaxis(image.numpy(), 0, -1), orientation if orientation in FLIPPED_AXES else 1
                )
                image.meta["spatial_shape"] = np.array(turned.shape[:2])
                data = data | {key: MetaTensor(np.moveaxis(turned, -1, 0).copy(), meta=dict(image.meta))}
        return data


class SliceInferer(Inferer):
    """Takes a batch of one channels-first `MetaTensor`, and gives one channel of class values on the same grid."""

    def __init__(self, plan: dict[str, Any]) -> None:
        intensity = plan["intensity"] and tuple(Intensity(**channel) for channel in plan["intensity"])
        self.plan = Plan(plan["size"], plan["spacing_mm"], plan["channels"], intensity, plan["stretch"])
        self.values, self.blends_slices, self.plane = plan["values"], plan["blends_slices"], plan["plane"]

    def __call__(self, inputs: MetaTensor, network: torch.nn.Module, *args: Any, **kwargs: Any) -> MetaTensor:
        voxels, affine, channels = inputs.cpu().numpy()[0], inputs.affine.cpu().numpy(), self.plan.channels
        if _is_picture(inputs):
            voxels, affine = voxels[: 3 if len(voxels) >= 3 and channels == 3 else 1], PICTURE_AFFINE
            voxels = voxels.repeat(3, axis=0) if (len(voxels), channels) == (1, 3) else voxels
        if len(voxels) != channels:
            raise ValueError(f"The image has {len(voxels)} channel(s), and the model takes {channels}.")
        voxels = voxels if voxels.ndim == 4 else voxels[..., None]
        grid, segmenter = (
            _Grid(voxels.shape[1:], affine),
            Segmenter(network, self.plan, self.values, self.blends_slices),
        )
        mask = segmenter.mask(Scan(voxels, Slicing.of(grid, slicing_axis(grid, self.plane))))
        return MetaTensor(mask.reshape(1, 1, *inputs.shape[2:]), meta=dict(inputs.meta))


@dataclass
class Evaluator:
    """Writes a mask into the folder `out` for each image of a data set. No file is ever written over."""

    dataset: Dataset
    network: torch.nn.Module
    inferer: SliceInferer
    out: str

    def run(self) -> None:
        if not self.dataset.data:
            raise FileNotFoundError(f"The dataset_dir holds no {', '.join(SUFFIXES)} file.")
        for index, item in enumerate(self.dataset.data):
            stem, ending = Path(self.out, item["name"]), ".png" if item["suffix"] in PICTURES else item["suffix"]
            if Path(f"{stem}{ending}").exists():
                raise FileExistsError(f"{stem}{ending} exists. Choose another output_dir.")
            stem.parent.mkdir(parents=True, exist_ok=True)
            try:
                mask = self.inferer(self.dataset[index]["image"][None], self.network)[0]
            except ValueError as error:
                raise ValueError(f"{item['image']}: {error}") from error
            SaveImage(output_ext=ending, output_dtype=np.uint8, resample=False)(mask, filename=str(stem))


def images_in(folder: str) -> list[dict[str, str]]:
    """List the images in and below a folder, each with its name there and its suffix."""
    return [
        {"image": str(path), "name": str(path.relative_to(folder))[: -len(suffix)], "suffix": suffix}
        for path in sorted(Path(folder).rglob("[!.]*"))
        for suffix in SUFFIXES
        if path.name.lower().endswith(suffix)
    ]


def _is_picture(image: MetaTensor) -> bool:
    return str(image.meta.get("filename_or_obj", "")).lower().endswith(PICTURES)
