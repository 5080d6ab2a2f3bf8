"""From a new outline to the change in a slice's mask: only at the prompt, and only in the direction asked for."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.errors import UserError
from nextslice.interaction.outline import depth
from nextslice.interaction.prompts import Prompt
from nextslice.labels.classes import ClassList

MIDDLE = 0.75
"""A removal this deep in an island, as a share of its greatest depth, means all of it."""


class NoChangeError(UserError):
    """A prompt that can change nothing. The message says why."""


class Change:
    """The last of some prompts on one class, with the pixels that it may change.

    Args:
        mask: Class numbers.
        fixed: The pixels that were painted by hand, or are locked.
    """

    def __init__(self, mask: Mask, fixed: Array, classes: ClassList, number: int, prompts: Sequence[Prompt]) -> None:
        self.structure = classes.pixels_of(mask, number)
        self._mask, self._classes, self._number, self._prompts = mask, classes, number, prompts
        self._last, self._outer = prompts[-1], [*classes.outer_classes(number), 0]
        self._host = self._class_under_prompt()
        self._removable = (mask == number) & ~fixed
        self._addable = np.isin(mask, [*self._outer, self._host]) & ~fixed
        if self._last.kind == "box" or self._free[self._last.pixels].any():
            return
        if (self.structure[self._last.pixels] == self._last.adds).all():
            raise NoChangeError(f"That is {'already' if self._last.adds else 'not'} {self._name(number)}.")
        raise NoChangeError("That was painted by hand, is locked, or is another class, so a click leaves it alone.")

    def whole_island(self) -> Mask | None:
        """Return the mask without an island, if the prompt removes its middle and no other has added to it."""
        if self._last.adds or len(self._last.points) > 1:
            return None
        island = _parts_at(self.structure, self._last)
        if any(island[each.pixels].any() for each in self._prompts[:-1] if each.kind == "add"):
            return None
        [box] = ndimage.find_objects(island.view(np.uint8))
        depths = np.zeros(island.shape, np.float32)
        depths[box] = depth(island[box])
        is_minor = 2 * island.sum() < self.structure.sum()
        if depths[self._last.pixels].max() < (0.5 if is_minor else MIDDLE) * depths.max():
            return None
        return self._with(island & self._removable, self._outer[0])

    def to(self, inside: Array) -> Mask:
        """Return the mask, changed towards a new outline."""
        if self._last.kind == "box":
            box = np.zeros(inside.shape, bool)
            box[self._last.bounds.pixels] = True
            # A neighbour that only reaches into the box is not what was meant.
            parts = ndimage.label(self.structure)[0]
            meant = 2 * np.bincount(parts[box], minlength=parts.max() + 1) > np.bincount(parts.ravel())
            meant[parts[box & inside]] = True
            added, removed = box & inside & self._addable, box & ~inside & self._removable & meant[parts]
            if not (box & inside).any():
                raise NoChangeError("Nothing was found in that box.")
            return np.where(removed, np.uint8(self._outer[0]), self._with(self._checked(added), self._number))
        wanted = inside == self._last.adds
        wanted[self._last.pixels] = True
        changed = _parts_at(wanted & self._free, self._last)
        return (
            self._with(self._checked(changed), self._number) if self._last.adds else self._with(changed, self._outer[0])
        )

    @property
    def _free(self) -> Array:
        return self._addable if self._last.adds else self._removable

    def _class_under_prompt(self) -> int:
        """The other class that an addition lies wholly on, as a lesion in an organ does; else 0."""
        found = np.unique(self._mask[self._last.bounds.pixels if self._last.kind == "box" else self._last.pixels])
        own = {*self._outer, *self._classes.with_inner(self._number)}
        return int(found[0]) if self._last.adds and len(found) == 1 and found[0] not in own else 0

    def _checked(self, added: Array) -> Array:
        """Something may be cut out of the class under the prompt, but never most of it."""
        if self._host:
            host = _parts_at(self._mask == self._host, self._last)
            added &= host
            if 2 * added.sum() > host.sum():
                name, new = self._name(self._host), self._name(self._number)
                raise NoChangeError(f"That is {name}. To make it {new}, use Fill.")
        return added

    def _with(self, where: Array, value: int) -> Mask:
        return np.where(where, np.uint8(value), self._mask)

    def _name(self, number: int) -> str:
        return self._classes.names[number - 1]


def _parts_at(flags: Array, prompt: Prompt) -> Array:
    """The connected parts that a prompt touches."""
    parts, count = ndimage.label(flags)
    is_touched = np.zeros(count + 1, bool)
    is_touched[parts[prompt.pixels]] = True
    return flags & is_touched[parts]
