"""From an image to its mask, as nextslice does it, with MONAI and its readers alone."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import SaveImage, Transform
from nibabel.orientations import io_orientation
from torch import Tensor
from torch.nn import functional

PICTURES = (".png", ".jpg", ".jpeg")
SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha", *PICTURES)
PICTURE_AFFINE = np.diag([-1.0, -1.0, 1.0, 1.0])
SLICES_AT_ONCE = 16


class Segment(Transform):
    """Takes a channels-first `MetaTensor`, and gives one channel of class values on the same grid."""

    def __init__(self, network: torch.nn.Module, plan: dict[str, Any]) -> None:
        self.network, self.plan = network, plan

    @torch.no_grad()
    def __call__(self, image: MetaTensor) -> MetaTensor:
        voxels, affine, plan = image.numpy(), image.affine.numpy(), self.plan
        if str(image.meta.get("filename_or_obj", "")).lower().endswith(PICTURES):
            voxels, affine = voxels[: 3 if len(voxels) >= 3 and plan["channels"] == 3 else 1], PICTURE_AFFINE
            voxels = voxels.repeat(3, axis=0) if (len(voxels), plan["channels"]) == (1, 3) else voxels
        if len(voxels) != plan["channels"]:
            raise ValueError(f"The image has {len(voxels)} channel(s), and the model takes {plan['channels']}.")
        voxels = voxels if voxels.ndim == 4 else voxels[..., None]
        mask, spacing = np.zeros((1, *voxels.shape[1:]), np.uint8), np.linalg.norm(affine[:3, :3], axis=0)

        # Slices run along the coarsest axis. Within one, rows and columns run towards R, A or S.
        coarse = spacing * plan["equally_coarse"] >= spacing.max()
        axis = int(np.where(coarse, np.abs(affine[plan["plane"], :3]) / spacing, -1).argmax())
        axis = 2 - voxels.shape[:0:-1].index(1) if 1 in voxels.shape[1:] else axis
        world_axis, sign = io_orientation(affine).T
        in_plane = sorted({0, 1, 2} - {axis}, key=lambda other: world_axis[other])
        flips = [2 + place for place, other in enumerate(in_plane) if sign[other] < 0]
        order = (1 + axis, 0, *(1 + other for other in in_plane))
        slices, planes = (np.flip(array.transpose(order), flips) for array in (voxels, mask))

        scales = plan["intensity"] or [self._scale(channel) for channel in voxels]
        batches = (slices[first : first + SLICES_AT_ONCE] for first in range(0, len(slices), SLICES_AT_ONCE))
        logits = torch.cat([self._logits(batch, scales, spacing[in_plane]).cpu() for batch in batches])
        for plane, one in zip(planes, self._blended(logits, spacing[axis]), strict=True):
            plane[:] = functional.interpolate(one[None], plane.shape[1:], mode="bilinear").max(dim=1).indices.numpy()
        return MetaTensor(mask.reshape(1, *image.shape[1:]), meta=dict(image.meta))

    def _scale(self, channel: Any) -> dict[str, float]:
        step = math.ceil((channel.size / self.plan["sampled_voxels"]) ** (1 / 3))
        sample = channel[::step, ::step, ::step].astype(np.float64).ravel()
        sample = sample[np.abs(sample) < 1e37] if (np.abs(sample) < 1e37).any() else np.zeros(1)
        low, high = np.percentile(sample, [0.5, 99.5])
        low, high = (sample.min(), sample.max()) if low == high else (low, high)
        clipped = sample.clip(low, high)
        return {"low": low, "high": high, "mean": clipped.mean(), "std": clipped.std() if high > low else 1}

    def _logits(self, slices: Any, scales: list[dict[str, float]], spacing: Any) -> Tensor:
        """The slices are centred on the network's grid at its spacing, and shrunk if they are too large."""
        size = np.array(self.plan["size"])
        pixels = np.multiply(slices.shape[2:], spacing) / self.plan["spacing_mm"]
        pixels = size if self.plan["stretch"] else pixels / max(1, (pixels / size).max())
        height, width = (max(1, round(side)) for side in pixels)
        top, left = (size - [height, width]) // 2

        low, high, mean, std = (
            np.array([scale[name] for scale in scales], np.float32)[:, None, None]
            for name in ("low", "high", "mean", "std")
        )
        normalised = torch.from_numpy(
            (np.where(np.isnan(slices), low, slices.astype(np.float32)).clip(low, high) - mean) / std
        )
        canvas = torch.zeros(*slices.shape[:2], *size)
        box = (..., slice(top, top + height), slice(left, left + width))
        canvas[box] = functional.interpolate(normalised, (height, width), mode="bilinear", antialias=True)
        return self.network(canvas.to(next(self.network.parameters()).device))[box]

    def _blended(self, logits: Tensor, step_mm: float) -> Tensor:
        """Each slice's probabilities are mixed with its neighbours'."""
        nearness = math.exp(-((step_mm / max(self.plan["spacing_mm"]) / self.plan["blend_sigma"]) ** 2) / 2)
        if not (weight := min(self.plan["max_blend"], nearness / (1 + 2 * nearness))):
            return logits
        p = logits.softmax(dim=1)
        around = (torch.cat([p[:1], p[:-1]]) + torch.cat([p[1:], p[-1:]])) / 2
        return p.lerp(around, 2 * weight).clamp(min=1e-12).log()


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
