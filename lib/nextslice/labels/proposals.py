"""Proposals: masks from elsewhere that no person has confirmed. They are no labels, and are kept apart from those."""

import shutil
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel

from nextslice.arrays import Mask
from nextslice.dataset.cases import Volume
from nextslice.durable import replacing
from nextslice.errors import UnavailableError
from nextslice.labels.classes import ClassList
from nextslice.labels.event_files import Planes

ABOUT = "about"
DAMAGE = (BadZipFile, EOFError, KeyError, ValueError, zlib.error)


class Proposal(BaseModel, frozen=True):
    """What is known of one volume's proposal without reading its pixels."""

    name: str
    volume: Volume
    file: str
    """Its first file, as a path below the folder of proposals."""
    file_state: tuple[int, int] | None
    """That file's size and time when it was read."""
    digest: str
    """A hash of its files, and of the study's classes and slicing when they were read."""
    classes: tuple[str, ...]
    """The ids that its values 1, 2, ... stand for."""
    answered: tuple[str, ...]
    """The ids of the classes that it says something about."""
    has_names: bool
    """Whether its files say which classes they are about. A mask of plain numbers may not have been meant for all."""
    values: tuple[int, ...]
    """The value that each class was taken to have in the folder's masks."""
    note: str | None
    """What was guessed in reading it."""
    found: tuple[str, ...]
    """The ids of the classes that it has any pixel of."""
    slices: tuple[int, ...]
    """The slices that it says something about."""
    has_followed: bool = False
    """Whether it was made for a smaller image, which has since grown into this one."""

    @property
    def stamp(self) -> str:
        """What tells it from another proposal for the same volume."""
        return f"{self.digest} {self.values}"


@dataclass(frozen=True)
class Proposals:
    """A study's proposals at one moment, by volume key."""

    folder: Path
    by_key: dict[str, Proposal]
    edition: object = field(default_factory=object)
    """Tells it from those of any other moment."""

    def numbers(self, proposal: Proposal, classes: ClassList) -> frozenset[int]:
        """Return the numbers that the classes which a proposal answers for have today.

        A patient may have no tumour. But if no mask of plain numbers has any, their maker did not look for it.
        """
        every = frozenset(range(1, len(classes.classes) + 1))
        answered = every - classes.unknown_to([(proposal.classes, proposal.answered)])
        if proposal.has_names or len(answered) == 1:
            return answered
        return answered & {classes.numbers.get(key) for key in self._found}

    @cached_property
    def _found(self) -> set[str]:
        return {key for each in self.by_key.values() for key in each.found}

    def path(self, key: str) -> Path:
        return self.folder / f"{key}.npz"

    def replaced_path(self, key: str) -> Path:
        """Return where the copy before the present one is kept, for requests that began before it was replaced."""
        return self.folder / f".replaced-{key}.npz"

    def read(self, proposal: Proposal, indices: Iterable[int]) -> dict[int, Mask]:
        """Return those of these slices that are not blank, with the values that they were stored with."""
        for path in (self.path(proposal.volume.key), self.replaced_path(proposal.volume.key)):
            try:
                with path.open("rb") as file, np.load(file) as content:
                    if Proposal.model_validate_json(content[ABOUT].tobytes()).stamp == proposal.stamp:
                        return {index: content[str(index)] for index in indices if str(index) in content}
            except (FileNotFoundError, *DAMAGE):
                path.unlink(missing_ok=True)
        raise UnavailableError(f"The proposal for {proposal.name} is being read again. Try again in a moment.")


class ProposalFiles:
    """A copy of each proposal in the study's classes, from which one slice is read at the cost of one slice.

    It is a cache of the user's folder. It lets an export show the same masks as the pages do.
    """

    def __init__(self, folder: Path) -> None:
        by_key = {}
        for path in sorted(folder.glob("[!.]*.npz")):
            with suppress(OSError, *DAMAGE), path.open("rb") as file, np.load(file) as content:
                by_key[path.stem] = Proposal.model_validate_json(content[ABOUT].tobytes())
        self.current = Proposals(folder, by_key)

    def get(self, key: str) -> Proposal | None:
        """Return a volume's proposal, if its copy is still there."""
        return self.current.by_key.get(key) if self.current.path(key).exists() else None

    def put(self, proposal: Proposal, pixels: Planes) -> None:
        key = proposal.volume.key
        arrays: dict[str, Any] = {str(index): plane for index, plane in pixels.items() if plane.any()}
        arrays[ABOUT] = np.frombuffer(proposal.model_dump_json().encode(), np.uint8)
        self._retire(key)
        with replacing(self.current.path(key)) as temporary:
            np.savez_compressed(temporary, **arrays)
        self.current = Proposals(self.current.folder, self.current.by_key | {key: proposal})

    def keep_only(self, keys: Collection[str]) -> None:
        before = self.current
        for path in set(before.folder.glob(before.replaced_path("*").name)) - set(map(before.replaced_path, keys)):
            path.unlink(missing_ok=True)
        if gone := [key for key in before.by_key if key not in keys]:
            self.current = Proposals(before.folder, {key: each for key, each in before.by_key.items() if key in keys})
        for key in gone:
            self._retire(key)
            before.path(key).unlink(missing_ok=True)

    def _retire(self, key: str) -> None:
        if self.current.path(key).exists():
            with replacing(self.current.replaced_path(key)) as temporary:
                shutil.copyfile(self.current.path(key), temporary)
