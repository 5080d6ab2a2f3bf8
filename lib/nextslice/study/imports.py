"""A study's import of existing masks, and the question that it may have to ask first."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
from pydantic import BaseModel
from scipy import ndimage

from nextslice.arrays import Array
from nextslice.dataset.screen import stack
from nextslice.dataset.screen.pixels import Pixels
from nextslice.dataset.settings import Settings
from nextslice.errors import ConflictError, NotFoundError, UserError
from nextslice.images.masks.legend import BACKGROUND, VOID_NAME, Legend
from nextslice.images.masks.values import name_of_value
from nextslice.images.slicing import planes
from nextslice.images.source import Skipped
from nextslice.labels.importing import import_labels, last_said
from nextslice.labels.mask_folder import CaseMask, MaskFolder
from nextslice.labels.service import AnnotationService
from nextslice.labels.store import Store

PICTURE_SIDE = 320
MARK = np.array([255, 214, 64])
MARK_OPACITY = 0.3
LISTED_OUTSIDE = 3


class AskedValue(BaseModel, frozen=True):
    """One value of the masks, with the class that it is taken for."""

    value: int
    name: str
    called: str | None
    """What a table beside the masks calls it."""
    masks: int
    meaning: str
    example: str
    """The case that its picture shows."""


class Question(BaseModel, frozen=True):
    """Which class each value of the masks means. Once it is answered, the answer can be changed."""

    folder: str
    is_open: bool
    classes: tuple[str, ...]
    background: str = BACKGROUND
    unknown: str = VOID_NAME
    values: list[AskedValue]


class StudyImports:
    """Imports the folder of `import_labels` at the start, and again when the user has said more about it."""

    def __init__(self, store: Store, service: AnnotationService, settings: Settings) -> None:
        self.skipped: list[Skipped] = []
        self._store = store
        self._service = service
        self._settings = settings
        self._lock = threading.Lock()
        self._folder: MaskFolder | None = None
        self.update()

    @property
    def is_configured(self) -> bool:
        return self._store.imports is not None

    @property
    def is_asking(self) -> bool:
        return bool(self._folder and self._folder.is_waiting)

    def update(self, said: Mapping[int, str] | None = None) -> None:
        """Import what can be imported now."""
        if not (path := self._store.imports):
            return
        with self._lock:
            folder = import_labels(path, self._store, self._service, self._settings, said)
            self.skipped = folder.skipped() + self._outside(path)
            # A folder's outlines and unpacked archives are kept only while a question needs them.
            self._folder = folder if folder.is_waiting or last_said(path, self._store) else None
            folder.read.cache_clear()

    def question(self) -> Question | None:
        folder = self._folder
        if not folder or (folder.legend.has_chosen_values and not folder.is_waiting):
            return None
        meanings = folder.interpretation.legend.meanings
        called = {value: name for own in folder.contents.values() for each in own for value, name in each.called}
        values = [
            AskedValue(
                value=value,
                name=name_of_value(value),
                called=called.get(value),
                masks=len(masks),
                meaning=_present_name(meanings.get(value, BACKGROUND), folder.legend),
                example=masks[0].case.display.title,
            )
            for value, masks in sorted(_masks_by_value(folder).items())
        ]
        return Question(folder=folder.name, is_open=folder.is_waiting, classes=folder.legend.names, values=values)

    def answer(self, meanings: Mapping[int, str]) -> None:
        """Import the masks with these classes for their values."""
        if not (question := self.question()):
            raise ConflictError("There is no question about the masks any more. Reload the page.")
        if meanings.keys() != {each.value for each in question.values}:
            raise UserError("Say what each of the values means. If the masks have changed, reload the page.")
        legend = self._store.labels.classes.legend
        if not any(map(legend.find, meanings.values())):
            raise UserError("Choose a class for at least one value.")
        for name in set(meanings.values()) - {VOID_NAME}:
            legend.number(name)
        self.update(meanings)

    def picture(self, value: int) -> Array:
        """Return the slice of a mask that has most of a value, with that marked, as rows of colours."""
        if not self._folder or not (masks := _masks_by_value(self._folder).get(value)):
            raise NotFoundError("No mask has this value.")
        case = masks[0].case
        others = dict.fromkeys(self._folder.interpretation.legend.meanings, BACKGROUND)
        marked = masks[0].masks.read(replace(Legend.of(["marked"]), meanings=others | {value: "marked"})).mask
        slices = planes(marked, case.volume.axis)
        index = int(np.count_nonzero(slices, axis=(1, 2)).argmax())
        shades = Pixels(case.volume, self._store.voxels.of(case), case.display).shades(index)

        extent = np.multiply(case.volume.slicing.shape, case.volume.slicing.spacing_mm)
        width, height = np.ceil(extent * PICTURE_SIDE / extent.max()).astype(int).tolist()
        colours = np.array(PIL.Image.fromarray(shades).convert("RGB").resize((width, height)))
        drawn = PIL.Image.fromarray(255 * stack.as_pictures(case.volume, slices[index]))
        inside = np.asarray(drawn.resize((width, height), PIL.Image.Resampling.BOX)) > 0
        colours[inside] = (1 - MARK_OPACITY) * colours[inside] + MARK_OPACITY * MARK
        colours[inside & ~ndimage.binary_erosion(inside, iterations=2)] = MARK
        return colours

    def _outside(self, path: Path) -> list[Skipped]:
        """List the annotations among the images that lie outside the folder that is imported."""
        catalog = self._store.catalog
        if not catalog.masks or self._store.pacs_cache or catalog.root.resolve().is_relative_to(path.resolve()):
            return []
        inner = [name for name in catalog.masks if path.resolve().is_relative_to((catalog.root / name).resolve())]
        reason = "it looks like an annotation, and is not imported, as it lies outside the folder of import_labels"
        names = [name for name in catalog.masks if name not in inner]
        more = f" and {len(names) - LISTED_OUTSIDE} more" if len(names) > LISTED_OUTSIDE else ""
        return [Skipped(", ".join(names[:LISTED_OUTSIDE]) + more, reason, is_note=True)] if names else []


def _masks_by_value(folder: MaskFolder) -> dict[int, list[CaseMask]]:
    by_value = defaultdict(list)
    for mask, contents in folder.contents.items():
        for value in {value for each in contents for value in (*each.values, each.void) if value}:
            by_value[value].append(mask)
    return by_value


def _present_name(name: str, legend: Legend) -> str:
    return legend.names[number - 1] if (number := legend.find(name)) else name
