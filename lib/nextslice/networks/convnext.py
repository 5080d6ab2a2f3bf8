"""A U-Net whose encoder is a ConvNeXt (Liu et al. 2022) that begins from ImageNet weights."""

from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional

from nextslice.networks import imagenet
from nextslice.networks.base import Network, Output, block, upsampled

ENCODERS = {"atto": "convnext_atto.d2_in1k", "pico": "convnext_pico.d1_in1k", "tiny": "convnext_tiny.in12k_ft_in1k"}


class ConvNeXtArchitecture(BaseModel, frozen=True):
    """The options of `ConvNeXtUNet`."""

    network: Literal["convnext"] = "convnext"
    encoder: Literal["atto", "pico", "tiny"]
    width: int = Field(ge=1, le=256)
    """Of the decoder's finest level. The others have three times as many channels."""
    stages: int = 4
    fine: int = 2


class ConvNeXtUNet(Network):
    """ConvNeXt's finest features are a quarter of the input's size, so a few plain convolutions supply the edges."""

    HEAD = "head"

    def __init__(self, architecture: ConvNeXtArchitecture, *, channels: int, classes: int) -> None:
        super().__init__()
        self.classes, self._name, width = classes, ENCODERS[architecture.encoder], architecture.width
        self._options = {"features_only": True, "in_chans": channels, "out_indices": range(architecture.stages)}
        self._stride, self._fine = 2 ** (architecture.stages + 1), architecture.fine
        self.encoder: Any = imagenet.untrained(self._name, **self._options)
        self.narrow = nn.ModuleList(
            nn.Sequential(nn.Conv2d(skip, 3 * width, 1, bias=False), nn.BatchNorm2d(3 * width))
            for skip in reversed(self.encoder.feature_info.channels())
        )
        self.up = nn.ModuleList(block(3 * width, 3 * width) for _ in self.narrow[1:])
        self.edges = block(channels * self._fine**2, width)
        self.to_edges, self.last = nn.Conv2d(3 * width, width, 1), block(width, width)
        self.head = nn.Conv2d(width, classes, 1)
        nn.init.constant_(self.head.get_parameter("bias"), -3)

    def load_imagenet(self, weights: Path | None) -> bool:
        self.encoder.load_state_dict(imagenet.pretrained(self._name, weights, **self._options).state_dict())
        return True

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return list(self.encoder.parameters())

    def forward(self, images: Tensor) -> Output:
        height, width = images.shape[-2:]
        padded = functional.pad(images, (0, -width % self._stride, 0, -height % self._stride))
        skips = self.encoder(padded.contiguous(memory_format=torch.channels_last))
        features, *finer = (narrow(skip) for narrow, skip in zip(self.narrow, reversed(skips), strict=True))
        for level, skip in zip(self.up, finer, strict=True):
            features = level(upsampled(features, 2) + skip)
        features = upsampled(self.to_edges(features[..., : height // 4, : width // 4]), 4 // self._fine)
        edges = self.edges(functional.pixel_unshuffle(images, self._fine).contiguous(memory_format=torch.channels_last))
        features = self.last(features + edges)
        logits = upsampled(self.head(features).contiguous(), self._fine)
        return Output(
            functional.pad(logits, (0, 0, 0, 0, 1, 0)), skips[2][..., : height // 16, : width // 16], features
        )
