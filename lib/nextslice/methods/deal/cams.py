"""Class activation maps, scaled to 0..1 on the segmenter's grid."""

import torch
from torch import Tensor
from torch.nn import functional

from nextslice.methods.deal.classifier import Classifier, flip
from nextslice.methods.deal.field_of_view import is_lit

LIKE_COLOUR = 0.02
"""How far apart two pixels' shares of red, green and blue may be, and still pass the map between them."""
REACHES = (1, 2, 4)
REFINED_SIDE = 64
"""The reaches are in pixels of a grid of this size, so that they mean the same at any resolution."""


@torch.inference_mode()
def cams(classifier: Classifier, images: Tensor) -> Tensor:
    """(B, H, W) for the target class."""
    recipe, brightness = classifier.card.recipe, classifier.card.plan.brightness(images)
    ways = range(1 if recipe.scaling == "min-max" else 4)
    hidden = images * classifier.field
    logits = torch.stack([flip(classifier.maps(flip(hidden, way))[:, :1], way) for way in ways]).mean(dim=0)
    logits = functional.interpolate(logits, images.shape[-2:], mode="bilinear")
    if recipe.scaling == "min-max":
        lowest = logits.masked_fill(classifier.field == 0, torch.inf).amin((2, 3), keepdim=True)
        heat = (logits - lowest) * classifier.field
    else:
        heat = along_colours(logits.sigmoid(), brightness, recipe.refinements)
    return scaled(heat[:, 0] * is_lit(brightness))


def scaled(heat: Tensor) -> Tensor:
    """Scale each map so that its highest value is 1."""
    return heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-12)


def along_colours(heat: Tensor, brightness: Tensor, steps: int) -> Tensor:
    """Average each pixel with neighbours of like colour, so that the map takes on the finding's outline.

    Colour is taken without brightness, which in a capsule's frame tells the distance to the lamp.
    """
    is_colour = brightness.shape[1] > 1
    colour = brightness / brightness.sum(dim=1, keepdim=True).clamp(min=0.05) if is_colour else brightness / 4
    unlike = (_neighbours(colour) - colour[:, :, None]).square().sum(dim=1, keepdim=True)
    shares = (-unlike / (2 * LIKE_COLOUR**2)).softmax(dim=2)
    for _ in range(steps):
        heat = (_neighbours(heat) * shares).sum(dim=2)
    return heat


def _neighbours(images: Tensor) -> Tensor:
    """(B, C, H, W) to (B, C, neighbours, H, W)."""
    height, width = images.shape[-2:]
    shifted = []
    for reach in (max(1, round(reach * width / REFINED_SIDE)) for reach in REACHES):
        padded, starts = functional.pad(images, (reach,) * 4, mode="replicate"), (0, reach, 2 * reach)
        shifted += [padded[..., top : top + height, left : left + width] for top in starts for left in starts]
    return torch.stack(shifted, dim=2)
