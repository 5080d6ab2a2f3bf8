"""From a new outline to the change in a slice's mask: only at the prompt, and only in the direction asked for."""

from typing import Literal

import numpy as np
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.errors import UserError
from nextslice.images.region import Region
from nextslice.interaction.bodies import bodies
from nextslice.interaction.outline import depth
from nextslice.interaction.prompts import Prompt, islands_at
from nextslice.labels.classes import ClassList

MIDDLE = 0.75
"""A removal this deep in an island, as a share of its greatest depth, means all of it."""
WIDE_MIDDLE = 0.5
"""The same for an island that is more likely to be false: one that is less than half of its class on the slice."""
Replaces = Literal["inside", "structure", "class"]
"""What a box's outline takes the place of: its structure inside the box, all of that structure, or all of the class."""


class NoChangeError(UserError):
    """A prompt that can change nothing. The message says why."""


class Change:
    """One prompt on one class, with the pixels that it may change.

    Args:
        mask: Class numbers.
        fixed: The pixels that were painted by hand, or are locked.
    """

    def __init__(self, mask: Mask, fixed: Array, classes: ClassList, number: int, prompt: Prompt) -> None:
        self.structure = classes.pixels_of(mask, number)
        self._mask = mask
        self._classes = classes
        self._number = number
        self._prompt = prompt
        self._outer = [*classes.outer_classes(number), 0]
        self._host = self._class_under_prompt()
        self._removable = (mask == number) & ~fixed
        self._addable = np.isin(mask, [*self._outer, self._host]) & ~fixed
        self._free = self._addable if prompt.adds else self._removable
        if prompt.kind == "box" or self._free[prompt.pixels].any():
            return
        if (self.structure[prompt.pixels] == prompt.adds).all():
            raise NoChangeError(f"That is {'already' if prompt.adds else 'not'} {self._name(number)}.")
        raise NoChangeError("That was painted by hand, is locked, or is another class, so a click leaves it alone.")

    def whole_island(self) -> Mask | None:
        """Return the mask without an island, if the prompt is a click that removes its middle."""
        if self._prompt.adds or not self._prompt.is_click:
            return None
        island = islands_at(self.structure, self._prompt)
        region = Region.around(island)
        is_minor = 2 * island.sum() < self.structure.sum()
        [click] = self._prompt.within(region).points
        if not _is_middle(island[region.pixels], click, WIDE_MIDDLE if is_minor else MIDDLE):
            return None
        return self._changed(removed=island & self._removable)

    def to(self, inside: Array, replaces: Replaces = "inside") -> Mask:
        """Return the mask, changed towards a new outline."""
        if self._prompt.kind == "box":
            return self._redrawn(inside, replaces)
        wanted = inside == self._prompt.adds
        wanted[self._prompt.pixels] = True
        touched = islands_at(wanted & self._free, self._prompt)
        return self._changed(added=touched) if self._prompt.adds else self._changed(removed=touched)

    def _redrawn(self, inside: Array, replaces: Replaces) -> Mask:
        """Add the outline within the box, and trim the bodies that it stands for. Their neighbours stay whole."""
        in_box = np.zeros(inside.shape, bool)
        in_box[self._prompt.bounds.pixels] = True
        outline = inside & in_box
        if not outline.any():
            raise NoChangeError("Nothing was found in that box.")
        islands, _ = ndimage.label(self.structure)
        touched = self.structure & np.isin(islands, islands[outline])
        removed = np.zeros_like(touched)
        if replaces == "class":
            removed = self.structure
        elif touched.any():
            near = Region.around(touched).pixels
            numbered = bodies(touched[near])
            sizes = np.bincount(numbered.ravel())
            shared = np.bincount(numbered[outline[near]], minlength=len(sizes))
            is_meant = 2 * shared > np.minimum(sizes, outline.sum())
            removed[near] = touched[near] & is_meant[numbered]
        if replaces == "inside":
            removed &= in_box
        return self._changed(added=outline & self._addable, removed=removed & ~outline & self._removable)

    def _class_under_prompt(self) -> int:
        """The other class that an addition lies wholly on, as a lesion in an organ does; else 0."""
        if not self._prompt.adds:
            return 0
        under = self._prompt.bounds.pixels if self._prompt.kind == "box" else self._prompt.pixels
        found = np.unique(self._mask[under])
        own = {*self._outer, *self._classes.with_inner(self._number)}
        return int(found[0]) if len(found) == 1 and found[0] not in own else 0

    def _changed(self, *, added: Array | None = None, removed: Array | None = None) -> Mask:
        mask = self._mask.copy()
        if added is not None:
            mask[self._within_host(added)] = self._number
        if removed is not None:
            mask[removed] = self._outer[0]
        return mask

    def _within_host(self, added: Array) -> Array:
        """Something may be cut out of the class under the prompt, but never most of it."""
        if not self._host:
            return added
        host = islands_at(self._mask == self._host, self._prompt)
        if 2 * (added & host).sum() > host.sum():
            raise NoChangeError(f"That is {self._name(self._host)}. To make it {self._name(self._number)}, use Fill.")
        return added & host

    def _name(self, number: int) -> str:
        return self._classes.names[number - 1]


def _is_middle(island: Array, click: Array, deep: float) -> bool:
    """Return whether a click is deep in an island, or near its centre. In an uneven shape those are two places."""
    depths = depth(island)
    radius = np.sqrt(island.sum() / np.pi)
    off_centre = np.linalg.norm(click - np.argwhere(island).mean(axis=0))
    return bool(depths[*click] >= deep * depths.max() or off_centre <= (1 - MIDDLE) * radius)
