"""Read a folder's images and masks, with the code that a study reads them with."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from nextslice.arrays import Mask
from nextslice.dataset.cases import Case, Dataset
from nextslice.dataset.file_records import FileRecord, Known, build_dataset
from nextslice.dataset.settings import Settings
from nextslice.dataset.state.paths import is_state_folder
from nextslice.errors import UserError
from nextslice.images.discover import discover
from nextslice.images.masks.contents import Contents
from nextslice.images.masks.counting import value_counts
from nextslice.images.masks.legend import Legend, name_key
from nextslice.images.masks.meanings import in_words, interpret, question_in_words
from nextslice.images.masks.pairing import pair_masks
from nextslice.images.masks.sets import MaskSet, Target
from nextslice.images.masks.values import COLOURS
from nextslice.images.slicing import planes
from nextslice.images.source import Skipped, Source, shown
from nextslice.labels.classes import DEFAULT_NAMES, MAX_CLASSES

MAX_UNNAMED = 128
"""More values than this are the greys of a soft edge."""


@dataclass(frozen=True)
class Found:
    """A case, and what its masks show."""

    case: Case
    masks: tuple[str, ...]
    voxels: dict[str, int]
    """How many each class has, for the classes that its masks answer for."""
    slice: int
    """The one with the most drawn on it, or else the middle one."""
    plane: Mask
    """That slice's mask, with the file's own axes."""


@dataclass(frozen=True)
class Survey:
    """What a study would make of a folder."""

    found: list[Found]
    unread: list[Source]
    """The images that there was no time to read."""
    skipped: list[Skipped]
    legend: Legend
    masks_in: Path | None
    """Where masks were looked for, if there are any."""


def survey(root: Path, settings: Settings, *, seconds: float) -> Survey:
    """Read images from all over a folder for about `seconds`, and then the masks of those."""
    for folder in (root, settings.import_labels):
        if folder and not folder.is_dir():
            raise UserError(f"{folder} is not a folder.")
    ignored = {folder.resolve() for folder in (settings.import_labels, settings.proposals) if folder}
    listing = discover(
        root, exclude=lambda folder: is_state_folder(folder) or folder.resolve() in ignored, channels=settings.channels
    )
    known, deadline = dict[str, Known](), time.monotonic() + seconds
    for index in np.random.default_rng(0).permutation(len(listing.sources)):
        source = listing.sources[index]
        known[source.name] = _read(source, root, settings)
        if time.monotonic() > deadline:
            break
    dataset, unread = (
        build_dataset(known, root, listing.skipped, ()),
        [s for s in listing.sources if s.name not in known],
    )
    names = settings.labels or DEFAULT_NAMES
    legend = Legend(
        names, settings.label_values or Legend.of(names).values, has_chosen_values=bool(settings.label_values)
    )
    has_masks = listing.masks or any(each.record.looks_like_mask for each in known.values())
    result = Survey([], unread, list(dataset.skipped), legend, settings.import_labels or (root if has_masks else None))
    if result.masks_in and dataset.cases:
        return _with_masks(result, result.masks_in, dataset, has_classes=bool(settings.labels))
    return replace(result, found=[_found(case, [], legend, []) for case in dataset.cases])


def _read(source: Source, root: Path, settings: Settings) -> Known:
    record = FileRecord.of(source, root)
    try:
        image = source.read()
        return Known.measured(record, source, image, lambda *_: image.layout.grid.slicing_axis(settings.plane))
    except UserError as error:
        return Known(record.model_copy(update={"problem": str(error)}))


def _with_masks(result: Survey, folder: Path, dataset: Dataset, *, has_classes: bool) -> Survey:
    # The images that were not read are paired too, so that their masks are not taken for strays. Their grid is unknown.
    unplaced = dataset.cases[0].volume.layout.model_copy(update={"has_position": False})
    targets = dataset.targets + [Target(source.name, source.name, source, unplaced) for source in result.unread]

    def paired(legend: Legend) -> tuple[list[MaskSet], list[Skipped], set[str]]:
        pairing = pair_masks(
            folder, targets, legend, not_masks=dataset.unused, descend=lambda f: not is_state_folder(f)
        )
        sets = [each for each in pairing.sets if each.target.key in dataset.by_key]
        return sets, pairing.problems + pairing.notes, pairing.passed_over

    legend = result.legend
    sets, said, passed_over = paired(legend)
    if not has_classes and (own := _own_classes(sets, passed_over)):
        legend = own
        sets, said, _ = paired(legend)
    legend = _interpreted(sets, replace(legend, is_lenient=True), said)
    by_key = defaultdict(list)
    for each in sets:
        by_key[each.target.key].append(each)
    found = [_found(case, by_key[case.volume.key], legend, said) for case in dataset.cases]
    return replace(result, found=found, skipped=result.skipped + list(dict.fromkeys(said)), legend=legend)


def _contents(sets: list[MaskSet], legend: Legend) -> list[Contents]:
    contents = []
    for each in sets:
        with suppress(UserError):  # it is reported when it is read
            contents += each.contents(legend)
    return contents


def _interpreted(sets: list[MaskSet], legend: Legend, said: list[Skipped]) -> Legend:
    """Return the legend that a study would read the masks with, or the guess that it would ask about."""
    found = interpret(_contents(sets, legend), legend)
    meanings = found.legend.meanings
    if found.is_guess:
        guess = f". The table shows the guess {in_words(meanings)}" if max(meanings) < COLOURS else ""
        said.append(Skipped(".", question_in_words(meanings) + guess))
    elif found.note:
        said.append(Skipped(".", found.note))
    return found.legend


def _own_classes(sets: list[MaskSet], named_for: set[str]) -> Legend | None:
    """Make classes of the structures that the masks name, or else of their values."""
    names = sorted(named_for - {""})
    unnamed = []
    for each in sets:
        with suppress(UserError):  # it is reported when it is read
            names += (own := each.names())
            unnamed += [] if own else [each]
    one_class = Legend.of(DEFAULT_NAMES)
    contents = _contents(unnamed, one_class)
    values = sorted({value for each in contents for value in each.values})
    if unnamed and not names and not interpret(contents, one_class).is_guess and len(values) > 1:
        return None  # they number the objects of one class
    if 0 < len(values) <= MAX_UNNAMED and 0 < values[0] <= values[-1] <= MAX_CLASSES and values != [MAX_CLASSES]:
        return Legend(tuple(f"class {value}" for value in values), tuple(values))
    unique = {name_key(name): name for name in Legend.of([]).unknown(names)}
    return Legend.of(list(unique.values())[:MAX_CLASSES]) if unique else None


def _found(case: Case, sets: list[MaskSet], legend: Legend, said: list[Skipped]) -> Found:
    mask, files, answered = np.zeros(case.volume.layout.grid.shape, np.uint8, order="F"), list[str](), set[str]()
    for each in sets:
        try:
            drawing = each.read(legend)
        except UserError as error:
            said.append(Skipped(each.shown, f"this mask would not be imported: {error}"))
            continue
        np.copyto(mask, drawing.mask, where=drawing.mask > 0)
        files += [str(PurePosixPath(each.archive, shown(file.path, each.root))) for file in each.files]
        answered.update(drawing.classes)
        said += [Skipped(".", f"its masks also hold {name}, which is no class") for name in drawing.passed_over]
        said += [Skipped(each.shown, note) for note in drawing.notes]
    stack, counts = planes(mask, case.volume.axis), value_counts(mask, len(legend.names))
    index = int(np.count_nonzero(stack, axis=(1, 2)).argmax()) if counts.any() else case.volume.slices // 2
    voxels = {name: int(counts[number]) for number, name in enumerate(legend.names, 1) if name in answered}
    return Found(case, tuple(files), voxels, index, stack[index].copy())
