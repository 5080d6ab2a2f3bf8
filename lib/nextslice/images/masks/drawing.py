"""A mask once it has been read."""

from dataclasses import dataclass, replace

from nextslice.arrays import Array, Mask
from nextslice.images.masks.legend import VOID, Legend


@dataclass(frozen=True)
class Drawing:
    """A mask on its image's grid, in class numbers."""

    mask: Mask
    classes: tuple[str, ...]
    """The classes that it answers for. It says nothing about the others."""
    has_names: bool = False
    """Whether the file itself names its classes."""
    passed_over: tuple[str, ...] = ()
    """The structures in the file that are no class."""
    unknown: Array | None = None
    """True where the file says that it does not know. The mask is 0 there."""
    notes: tuple[str, ...] = ()
    boxed: frozenset[int] = frozenset()
    """The slices along the third axis on which a box stands for a structure."""

    def with_void_apart(self, legend: Legend) -> "Drawing":
        """Move the mask's `VOID` pixels to `unknown`."""
        if len(legend.names) == VOID or self.mask.max(initial=0) < VOID:
            return self
        unknown = self.mask == VOID
        self.mask[unknown] = 0
        return replace(self, unknown=unknown)

    def with_note(self, note: str) -> "Drawing":
        return replace(self, notes=(*self.notes, note))
