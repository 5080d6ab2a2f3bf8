"""Bringing a study's proposals into line with the folder that they come from."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from nextslice.dataset.cases import Case
from nextslice.errors import UnavailableError, UserError
from nextslice.images.dicom.headers import series_of
from nextslice.images.masks.drawing import Drawing
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.pairing import pair_masks
from nextslice.images.masks.sets import MaskSet, fitted_legend
from nextslice.images.slicing import planes
from nextslice.images.source import Skipped
from nextslice.labels.following import place_in
from nextslice.labels.proposals import Proposal
from nextslice.labels.store import Store

logger = logging.getLogger(__name__)
NOT_USED = "this proposal is not used"


def read_proposals(folder: Path, store: Store, legend: Legend, descend: Callable[[Path], bool]) -> list[Skipped]:
    """Take up the folder's new and changed masks, and drop the others. Returns what was left out or guessed."""
    dataset = store.dataset
    files = store.labels.proposals
    pairing = pair_masks(folder, dataset.targets, legend, not_masks=dataset.unused, descend=descend)
    reader = _Reader(folder, store, legend, pairing.sets)
    in_use = reader.read_all()
    by_series = defaultdict(list)
    for name, case in dataset.by_name.items():
        if case.volume.key not in in_use:
            by_series[series_of(name)].append(case)
    for proposal in [each for key, each in files.current.by_key.items() if key not in in_use]:
        if proposal.file_state and proposal.file_state == _file_state(folder / proposal.file):
            in_use.update(_kept(proposal, by_series[series_of(proposal.name)], store))
    files.keep_only(in_use)

    proposals = files.current.by_key.values()
    followed = {each.file for each in proposals if each.has_followed}
    problems = [each for each in (*pairing.problems, *reader.problems) if each.file not in followed]
    skipped = [replace(each, reason=f"{NOT_USED}: {each.reason}") for each in problems] + pairing.notes
    skipped += [Skipped(".", note) for note in sorted({each.note for each in proposals if each.note})]
    return [replace(each, file=str(PurePosixPath(folder.resolve().name, each.file))) for each in skipped]


class _Reader:
    def __init__(self, folder: Path, store: Store, legend: Legend, sets: list[MaskSet]) -> None:
        self.problems: list[Skipped] = []
        self._folder = folder
        self._cases = store.dataset.by_key
        self._files = store.labels.proposals
        self._classes = store.labels.classes
        self._legend = replace(legend, is_lenient=True)
        self._sets = sets
        self._by_key = defaultdict(list)  # a series may have a SEG for each class
        for masks in sets:
            self._by_key[masks.target.key].append(masks)

    def read_all(self) -> set[str]:
        """Copy each mask that the study has no copy of. Returns the keys of the volumes whose copy is up to date."""
        digests = {}
        for key in self._by_key:
            with self._noting_failure(key):
                digests[key] = self._digest(key)
        copies = {key: copy for key in digests if (copy := self._files.get(key)) and copy.digest == digests[key]}
        if len(copies) == len(digests):
            return set(copies)
        # A new mask may show that the values of all of them mean something else.
        legend, note = fitted_legend(self._sets, self._legend)
        done = {key for key, copy in copies.items() if copy.values == legend.values}
        logger.info("Reading %d proposal(s) from %s", len(digests) - len(done), self._folder)
        for key in [key for key in digests if key not in done]:
            with self._noting_failure(key):
                self._copy(key, digests[key], legend, note)
                done.add(key)
        return done

    @contextmanager
    def _noting_failure(self, key: str) -> Iterator[None]:
        try:
            yield
        except UnavailableError:
            raise
        except UserError as error:
            masks = self._by_key[key][0]
            self.problems.append(Skipped(masks.shown, str(error), masks.is_dicom))

    def _digest(self, key: str) -> str:
        files = [masks.digest() for masks in self._by_key[key]]
        names = [file.name for masks in self._by_key[key] for file in masks.files]
        reading = (files, names, self._cases[key].volume.axis, self._classes.revision, self._legend.has_chosen_values)
        return hashlib.sha256(repr(reading).encode()).hexdigest()

    def _copy(self, key: str, digest: str, legend: Legend, note: str | None) -> None:
        case = self._cases[key]
        classes = self._classes
        first, *others = self._by_key[key]
        file_state = _file_state(self._folder / first.shown)
        drawing = first.read(legend)
        names = set(drawing.classes)
        for other in (masks.read(legend) for masks in others):
            legend.add_segments(drawing.mask, other.mask)
            names.update(other.classes)
        stack = planes(drawing.mask, case.volume.axis)
        slices = _known_slices(first, drawing, case)
        proposal = Proposal(
            name=case.name,
            volume=case.volume,
            file=first.shown,
            file_state=file_state,
            digest=digest,
            classes=classes.ids,
            answered=tuple(each for name in sorted(names) for each in classes.named(name).ids),
            has_names=drawing.has_names,
            values=legend.values,
            note=note or next(iter(drawing.notes), None),
            found=tuple(classes.ids[number - 1] for number in np.unique(drawing.mask[drawing.mask > 0]).tolist()),
            slices=tuple(slices),
        )
        self._files.put(proposal, {index: stack[index] for index in slices})


def _known_slices(masks: MaskSet, drawing: Drawing, case: Case) -> list[int]:
    """Return the slices that a mask says something about. An export of confirmed slices is blank on the others."""
    volume = case.volume
    record, _ = masks.record()
    if record and record.holds == "confirmed" and record.axis == volume.axis:
        return record.confirmed
    if drawing.unknown is None:
        return list(range(volume.slices))
    return [index for index, unknown in enumerate(planes(drawing.unknown, volume.axis)) if not unknown.all()]


def _kept(proposal: Proposal, successors: list[Case], store: Store) -> list[str]:
    """Return the key under which a proposal stays, if any, although its unchanged file fits no image any more.

    Its image may be away for a moment, as a series is while its files arrive. If that has grown, the proposal follows.
    """
    key = proposal.volume.key
    if key in store.dataset.by_key:
        return [key] if proposal.has_followed else []
    for case in successors:
        with suppress(UserError):  # it is changing again, and the next look at the folder sees to it
            if _follow(proposal, case, store):
                return [case.volume.key]
    return [key]


def _follow(proposal: Proposal, case: Case, store: Store) -> bool:
    """Move a proposal to a case that has all of its slices, and more. It says nothing about those."""
    volume = case.volume
    if volume.plane_shape != proposal.volume.plane_shape or not (place := place_in(case, proposal.volume)):
        return False
    number = place.ranges[volume.axis]
    files = store.labels.proposals
    pixels = {number[index]: plane for index, plane in files.current.read(proposal, proposal.slices).items()}
    slices = tuple(sorted(number[index] for index in proposal.slices))
    moved = {"name": case.name, "volume": volume, "slices": slices, "has_followed": True}
    files.put(proposal.model_copy(update=moved), pixels)
    return True


def _file_state(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns
