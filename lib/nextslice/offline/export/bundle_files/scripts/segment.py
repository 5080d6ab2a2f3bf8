"""From an image file to its mask, with MONAI's readers and a copy of nextslice's own inference code."""

import csv
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import PIL.ExifTags
import PIL.Image
import torch
from monai.data import Dataset, MetaTensor
from monai.inferers import Inferer
from monai.transforms import MapTransform, SaveImage
from torch.export.passes import move_to_device_pass

if TYPE_CHECKING:  # the originals of the files that an export copies into this folder
    from nextslice.errors import UserError
    from nextslice.images.intensity import Intensity
    from nextslice.images.slicing import FLIPPED_AXES, Slicing, slicing_axis, turned_upright
    from nextslice.model.inference.doubt import mask_and_doubt
    from nextslice.model.inference.limits import Experience, Limits
    from nextslice.model.inference.plan import Plan
    from nextslice.model.inference.prediction import Scan, Segmenter
    from nextslice.spreadsheets import as_text
else:
    from .doubt import mask_and_doubt
    from .errors import UserError
    from .intensity import Intensity
    from .limits import Experience, Limits
    from .plan import Plan
    from .prediction import Scan, Segmenter
    from .slicing import FLIPPED_AXES, Slicing, slicing_axis, turned_upright
    from .spreadsheets import as_text

PICTURES = (".png", ".jpg", ".jpeg")
SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha", *PICTURES)
PICTURE_AFFINE = np.diag([-1.0, -1.0, 1.0, 1.0])

logger = logging.getLogger(__name__)


class ExportedNetwork(torch.nn.Module):
    """A network that `torch.export` saved, as a module that can be moved to a device and told to `eval()`."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.program = torch.export.load(path)
        # Its guards are about the layout in memory that the example had, and would refuse other sizes.
        self.exported = self.program.module(check_guards=False)
        self.graph_device = torch.device("cpu")

    def train(self, mode: bool = True) -> Self:
        """It was saved for inference, and has no other mode."""
        return self

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if images.device != self.graph_device:  # the graph names its device, which `to` does not change
            weights = self.exported.state_dict()
            with torch.inference_mode(False):
                self.exported = move_to_device_pass(self.program, images.device).module(check_guards=False)
                self.exported.load_state_dict(weights)
            self.graph_device = images.device
        return self.exported(images)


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
    """Takes a batch of one channels-first `MetaTensor`, and gives one channel of class values on the same grid.

    The result's metadata has its `doubt`, and a `warning` if the scan is unlike the study's. It raises `ValueError`
    for a scan that is surely the wrong input.
    """

    def __init__(self, plan: dict[str, Any]) -> None:
        intensity = plan["intensity"] and tuple(Intensity(**channel) for channel in plan["intensity"])
        self.plan = Plan(plan["size"], plan["spacing_mm"], plan["channels"], intensity, plan["stretch"])
        self.values, self.blends_slices, self.plane = plan["values"], plan["blends_slices"], plan["plane"]
        self.limits = Limits(self.plan, plan["experience"] and Experience(**plan["experience"]))

    def __call__(self, inputs: MetaTensor, network: torch.nn.Module, *args: Any, **kwargs: Any) -> MetaTensor:
        voxels = inputs.cpu().numpy()[0]
        affine = inputs.affine.cpu().numpy()
        if is_picture := _is_picture(inputs):
            is_colour = len(voxels) >= 3 and (self.plan.channels == 3 or (voxels[1:3] != voxels[0]).any())
            voxels = voxels[: 3 if is_colour else 1]
            affine = PICTURE_AFFINE
        voxels = voxels if voxels.ndim == 4 else voxels[..., None]
        grid = _Grid(voxels.shape[1:], affine)
        scan = Scan(voxels, Slicing.of(grid, slicing_axis(grid, self.plane)))
        try:
            fitted = self.limits.fit(scan, is_placed=not is_picture)
        except UserError as error:
            raise ValueError(str(error)) from None
        for remark in (*fitted.changes, *fitted.warnings):
            logger.warning("%s: %s", inputs.meta.get("filename_or_obj", "The image"), remark)
        mask, doubt = mask_and_doubt(Segmenter(network, self.plan, self.values, self.blends_slices), fitted.scan)
        about = {"doubt": doubt, "warning": " ".join(fitted.warnings)}
        return MetaTensor(mask.reshape(1, 1, *inputs.shape[2:]), meta=dict(inputs.meta) | about)


@dataclass
class Evaluator:
    """Writes each image's mask, and `doubts.csv`, into the folder `out`. No file is ever written over."""

    dataset: Dataset
    network: torch.nn.Module
    inferer: SliceInferer
    out: str

    def run(self) -> None:
        if not self.dataset.data:
            raise FileNotFoundError(f"The dataset_dir holds no {', '.join(SUFFIXES)} file.")
        table = Path(self.out, "doubts.csv")
        stems = [Path(self.out, item["name"]) for item in self.dataset.data]
        endings = [".png" if item["suffix"] in PICTURES else item["suffix"] for item in self.dataset.data]
        rows = []
        refused = []
        for index, (item, stem, ending) in enumerate(zip(self.dataset.data, stems, endings, strict=True)):
            if table.exists() or Path(f"{stem}{ending}").exists():
                raise FileExistsError(f"{self.out} has results already. Choose another output_dir.")
            stem.parent.mkdir(parents=True, exist_ok=True)
            try:
                masks = self.inferer(self.dataset[index]["image"][None], self.network)
            except ValueError as error:
                refused.append(f"{item['image']}: {error}.")
                continue
            rows.append((as_text(item["name"]), f"{masks.meta.pop('doubt'):.4f}", masks.meta.pop("warning")))
            SaveImage(output_ext=ending, output_dtype=np.uint8, resample=False)(masks[0], filename=str(stem))
        with table.open("x", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("case", "doubt", "warning"), *rows])
        print(f"{sum(bool(warning) for _, _, warning in rows)} of {len(rows)} mask(s) have a warning in {table}.")
        if refused:
            raise ValueError("\n  ".join([f"{len(refused)} could not be segmented:", *refused]))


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
