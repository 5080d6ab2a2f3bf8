"""What training, scoring and prediction ask of any segmentation network."""

import copy
from contextlib import nullcontext
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

FIRST_LOGIT = -3
"""Of a class that has not been learnt yet, so that it begins as unlikely everywhere."""


class Output(NamedTuple):
    """What a forward pass gives."""

    logits: Tensor
    """(B, 1 + K, H, W). Background is fixed at 0, so that with one class the softmax is a sigmoid."""
    bottleneck: Tensor
    last: Tensor
    """What the final 1 × 1 convolution sees. It may be coarser than the logits, which are then interpolated."""


class Network(nn.Module):
    """A segmentation network. Its `forward` takes (B, C, H, W) and gives an `Output`."""

    HEAD: ClassVar[str]
    """The name of its last convolution, which has one output for each class."""
    classes: int

    def for_inference(self) -> Self:
        """Return a copy for prediction only."""
        return copy.deepcopy(self).eval().requires_grad_(False).channels_last()

    def load_imagenet(self, weights: Path | None) -> bool:
        """Give the encoder its ImageNet weights, as `imagenet.pretrained` finds them. Returns whether it has any."""
        return False

    def pretrained_parameters(self) -> list[nn.Parameter]:
        """Return those that already know something, and so are trained more gently than the rest."""
        return []

    def early_parameters(self) -> list[nn.Parameter]:
        """Return the pretrained ones that only know edges and textures, which a recipe may leave as they are."""
        return []

    def channels_last(self) -> Self:
        for parameter in self.parameters():
            if parameter.ndim == 4:
                parameter.data = channels_last(parameter.data)
        return self

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def block(before: int, after: int, convolutions: int = 1) -> nn.Sequential:
    """Return 3 × 3 convolutions, each with batch norm and ReLU."""
    layers: list[nn.Module] = []
    for channels in [before] + [after] * (convolutions - 1):
        layers += [nn.Conv2d(channels, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def upsampled(features: Tensor, factor: int) -> Tensor:
    """Enlarge bilinearly, in the features' own precision. On a GPU, autocast would turn them to float32."""
    with torch.autocast("cuda", enabled=False) if features.is_cuda else nullcontext():
        return functional.interpolate(features, scale_factor=float(factor), mode="bilinear")


def resized(images: Tensor, side: int) -> Tensor:
    """Bring (B, C, H, W) to a square."""
    return functional.interpolate(images, (side, side), mode="bilinear", antialias=True)


def channels_last(maps: Tensor) -> Tensor:
    """`contiguous` would leave a single channel as it is, and every later layer would then copy its input."""
    return maps.to(memory_format=torch.channels_last)


def by_pixel(convolution: nn.Conv2d, features: Tensor) -> Tensor:
    """Apply a 1 × 1 convolution as a matrix product, whose gradient stays channels-last for a single class too."""
    outputs = functional.linear(features.movedim(1, -1), convolution.weight.flatten(1), convolution.bias)
    return outputs.movedim(-1, 1)
