"""Class activation maps, scaled to 0..1 on the segmenter's grid."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.deal.classifier import Classifier, ClassifierCard, flip
from nextslice.deal.feature_maps import FeatureMaps, with_shares
from nextslice.deal.field_of_view import borders
from nextslice.deal.stages import Stages
from nextslice.model.networks import weights
from nextslice.model.networks.base import resized

LIKE_COLOUR = 0.02
"""How far apart two pixels' shares of red, green and blue may be, and still pass the map between them."""
REACHES = (1, 2, 4)
REFINED_SIDE = 64
"""Maps are refined on a grid of this size, so that the reaches mean the same at any resolution."""
RIDGE, SMOOTHING = 0.05, 5
MIN_PEAK = 0.5
"""A frame is known to show the target, so a map with no logit above this is raised until it has one."""


@dataclass(frozen=True)
class CamMaker:
    """Makes a recipe's CAMs, from its classifier or from frozen features."""

    classifier: Classifier
    features: FeatureMaps | None = None

    @classmethod
    def load(cls, stages: Stages, device: torch.device) -> Self:
        classifier = Classifier.load(stages.classifier, device)
        if classifier.card.recipe.scaling != "features":
            return cls(classifier)
        features = FeatureMaps(classifier.card.plan, classifier.field)
        weights.fill(features.heads, weights.read(stages.heads, ClassifierCard)[1])
        return cls(classifier, features)

    @torch.inference_mode()
    def __call__(self, images: Tensor, patches: Iterable[Array]) -> Tensor:
        """(B, H, W) for the target class. Each frame's `patches` are read only if the recipe needs them."""
        recipe, field = self.classifier.card.recipe, self.classifier.field
        brightness = self.classifier.card.plan.brightness(images)
        if self.features:
            logits = self.features.logits(images, list(patches))
            heat = (logits + (MIN_PEAK - logits.amax((2, 3), keepdim=True)).clamp(min=0)).relu()
        elif recipe.scaling == "probability":
            heat = self._own_logits(images, ways=4).sigmoid()
        else:
            logits = self._own_logits(images, ways=1)
            heat = (logits - logits.masked_fill(field == 0, torch.inf).amin((2, 3), keepdim=True)) * field
        inside = ~borders(brightness)[:, None]
        if recipe.refinements:
            heat, small = (resized(each, REFINED_SIDE) for each in (heat, brightness))
            heat = along_colours(heat, small, recipe.refinements)
            if self.features and small.shape[1] == 3:
                heat = by_own_colours(heat * resized(inside.float(), REFINED_SIDE), small)
            heat = resized(heat, images.shape[-1])
        return scaled((heat * inside)[:, 0])

    def _own_logits(self, images: Tensor, ways: int) -> Tensor:
        """The classifier's map, averaged over mirrorings."""
        hidden = images * self.classifier.field
        maps = [flip(self.classifier.maps(flip(hidden, way))[:, :1], way) for way in range(ways)]
        return resized(torch.stack(maps).mean(dim=0), images.shape[-1])


def scaled(heat: Tensor) -> Tensor:
    """Scale each map so that its highest value is 1."""
    return heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-12)


def along_colours(heat: Tensor, brightness: Tensor, steps: int) -> Tensor:
    """Average each pixel with neighbours of like colour, so that the map takes on the finding's outline.

    Colour is taken without brightness, which in a capsule's frame tells the distance to the lamp.
    """
    is_colour = brightness.shape[1] > 1
    colour = with_shares(brightness)[:, brightness.shape[1] :] if is_colour else brightness / 4
    unlike = (_neighbours(colour) - colour[:, :, None]).square().sum(dim=1, keepdim=True)
    shares = (-unlike / (2 * LIKE_COLOUR**2)).softmax(dim=2)
    for _ in range(steps):
        heat = (_neighbours(heat) * shares).sum(dim=2)
    return heat


def by_own_colours(heat: Tensor, brightness: Tensor) -> Tensor:
    """Weigh a map by how much each pixel's colour is that of its hot half, by a regression in that frame alone."""
    heat, colours = scaled(heat[:, 0]), with_shares(brightness).flatten(2).mT
    colours = (colours - colours.mean(dim=1, keepdim=True)) / (colours.std(dim=1, keepdim=True) + 1e-6)
    is_hot = (heat > 0.5).flatten(1)[..., None].float()
    ridge = RIDGE * torch.eye(colours.shape[2], device=heat.device)
    fitted = colours @ torch.linalg.solve(colours.mT @ colours / colours.shape[1] + ridge, colours.mT @ is_hot)
    hot, cold = (
        (fitted * w).sum(dim=1, keepdim=True) / w.sum(dim=1, keepdim=True).clamp(min=1) for w in (is_hot, 1 - is_hot)
    )
    likeness = torch.where(hot > cold, (fitted - cold) / (hot - cold), 1).clamp(0, 1).view_as(heat)
    return functional.avg_pool2d(
        (likeness * heat.sqrt())[:, None], SMOOTHING, 1, SMOOTHING // 2, count_include_pad=False
    )


def _neighbours(images: Tensor) -> Tensor:
    """(B, C, H, W) to (B, C, neighbours, H, W)."""
    height, width = images.shape[-2:]
    shifted = []
    for reach in REACHES:
        padded, starts = functional.pad(images, (reach,) * 4, mode="replicate"), (0, reach, 2 * reach)
        shifted += [padded[..., top : top + height, left : left + width] for top in starts for left in starts]
    return torch.stack(shifted, dim=2)
