"""A U-Net whose encoder is a ConvNeXt (Liu et al. 2022) that begins from ImageNet weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional

from nextslice.model.networks import imagenet
from nextslice.model.networks.base import FIRST_LOGIT, Network, Output, block, by_pixel, channels_last, upsampled

ENCODER = "convnext_atto.d2_in1k"
ENCODERS = {"atto": ENCODER, "tiny": "convnext_tiny.in12k_ft_in1k"}
STRIDE = 32
EARLY_LAYERS = ("stem", "stages_0", "stages_1")


class ConvNeXtArchitecture(BaseModel, frozen=True):
    """The options of `ConvNeXtUNet`."""

    network: Literal["convnext"] = "convnext"
    width: int = Field(ge=1, le=256)
    """Of the decoder's finest level. The others have three times as many channels."""
    encoder: Literal["atto", "tiny"] = "atto"


class _Depthwise(nn.Conv2d):
    """On a GPU this goes to PyTorch's own kernel, which takes float32 that is not channels-last.

    From version 9.10, cuDNN compiles a kernel for each new shape, which took 1.3 s for each size of batch or slice.
    """

    def forward(self, features: Tensor) -> Tensor:
        if not features.is_cuda:
            return super().forward(features)
        plain, weight = (
            each.to(torch.float32, memory_format=torch.contiguous_format, copy=True) for each in (features, self.weight)
        )
        with torch.autocast("cuda", enabled=False):
            return channels_last(self._conv_forward(plain, weight, self.bias))


class _Pointwise(nn.Conv2d):
    """On a CPU this goes as a matrix product, whose gradient is quicker than the convolution's."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features) if features.is_cuda else by_pixel(self, features)


def new_encoder(name: str = ENCODER, /, **options: Any) -> Any:
    """Build the encoder with random weights. `options` are those of timm's feature extractors."""
    encoder = imagenet.untrained(name, **options)
    for part in [each for each in encoder.modules() if hasattr(each, "conv_dw")]:
        old, count = part.conv_dw, part.conv_dw.groups
        part.conv_dw = _Depthwise(count, count, old.kernel_size, padding=old.padding, groups=count, device="meta")
        # These 7 × 7 kernels are never trained: their gradients would take a third of a step on a CPU.
        part.conv_dw.weight, part.conv_dw.bias = old.weight.requires_grad_(False), old.bias.requires_grad_(False)
    for layer in encoder.modules():
        if type(layer) is nn.Conv2d and layer.kernel_size == (1, 1):
            layer.__class__ = _Pointwise
    return encoder


class ConvNeXtUNet(Network):
    """The encoder's finest features are a quarter of the input's size. Plain convolutions at half add the edges."""

    HEAD = "head"

    def __init__(self, architecture: ConvNeXtArchitecture, *, channels: int, classes: int) -> None:
        super().__init__()
        self.classes, width = classes, architecture.width
        self._options = {"features_only": True, "in_chans": channels}
        self._encoder_name = ENCODERS[architecture.encoder]
        self.encoder: Any = new_encoder(self._encoder_name, **self._options)
        self.narrow = nn.ModuleList(
            nn.Sequential(nn.Conv2d(skip, 3 * width, 1, bias=False), nn.BatchNorm2d(3 * width))
            for skip in reversed(self.encoder.feature_info.channels())
        )
        self.up = nn.ModuleList(block(3 * width, 3 * width) for _ in self.narrow[1:])
        self.edges = block(4 * channels, width)
        self.to_edges, self.last = nn.Conv2d(3 * width, width, 1), block(width, width)
        self.head = nn.Conv2d(width, classes, 1)
        nn.init.constant_(self.head.get_parameter("bias"), FIRST_LOGIT)

    def load_imagenet(self, weights: Path | None) -> bool:
        imagenet.fill(self.encoder, self._encoder_name, weights, **self._options)
        return True

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return list(self.encoder.parameters())

    def early_parameters(self) -> list[nn.Parameter]:
        return [each for name, each in self.encoder.named_parameters() if name.startswith(EARLY_LAYERS)]

    def encode(self, images: Tensor) -> list[Tensor]:
        """Return all that the decoder needs: the images, and then the encoder's features from fine to deep."""
        height, width = images.shape[-2:]
        padded = functional.pad(images, (0, -width % STRIDE, 0, -height % STRIDE))
        return [images, *self.encoder(channels_last(padded))]

    @property
    def decoder(self) -> nn.Module:
        """All but the encoder, as a module that shares this one's weights."""
        return _Decoder({name: part for name, part in self.named_children() if name != "encoder"})

    def forward(self, images: Tensor) -> Output:
        return _decoded(self, self.encode(images))


class _Decoder(nn.ModuleDict):
    def forward(self, encoded: Sequence[Tensor], size: Sequence[int]) -> Output:
        return _decoded(self, encoded)


def _decoded(parts: Any, encoded: Sequence[Tensor]) -> Output:
    images, *skips = encoded
    height, width = images.shape[-2:]
    features, *finer = (narrow(skip) for narrow, skip in zip(parts.narrow, reversed(skips), strict=True))
    for level, skip in zip(parts.up, finer, strict=True):
        features = level(upsampled(features, 2) + skip)
    features = upsampled(parts.to_edges(features[..., : height // 4, : width // 4]), 2)
    features = parts.last(features + parts.edges(channels_last(functional.pixel_unshuffle(images, 2))))
    logits = upsampled(by_pixel(parts.head, features).contiguous(), 2)
    return Output(functional.pad(logits, (0, 0, 0, 0, 1, 0)), skips[2][..., : height // 16, : width // 16], features)
