"""The list of cases, and one case with its slices, as clients see them."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from nextslice.dataset.cases import Case
from nextslice.images.formats import archive
from nextslice.images.source import Packed
from nextslice.labels.events import Origin
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.proposed import proposed_names
from nextslice.labels.standing import Standing, State, standing
from nextslice.labels.store import Store
from nextslice.study.case_masks import CaseMask, CaseMasks, Figures
from nextslice.study.classes import ClassView
from nextslice.study.missing import Expected

STATES: tuple[State, ...] = ("needs a second look", "in progress", "untouched", "signed")
MIN_DOUBT = 0.02
"""A slice is pointed out if its doubt is above this share of the case's highest, as the model left that."""


class CaseQuery(BaseModel, frozen=True):
    """Which cases to list, and in what order."""

    search: str = Field(default="", max_length=200)
    state: State | Literal["unsigned", "test"] | None = None
    sort: Literal["doubt", "name", "state", "confirmed", "size", "when"] = "doubt"
    of_class: int = Field(default=0, ge=0)
    """The class whose size is sorted by, by its place in the list."""
    descending: bool = True
    offset: int = Field(default=0, ge=0)
    limit: int = Field(default=50, ge=1, le=1000)


class CaseRow(BaseModel, frozen=True):
    """One case. `voxels`, `ml` and `doubt` are of its complete mask, and None until that has been made."""

    name: str
    title: str
    key: str
    state: State
    who: str | None
    when: datetime | None
    note: str | None
    signed: bool
    is_test_case: bool
    hides_prediction: bool
    held_by: str | None
    """Who has it for signing."""
    confirmed_slices: int
    total_slices: int
    voxels: list[int] | None
    ml: list[float] | None
    doubt: float | None
    missing: list[str]
    """The ids of the classes that nearly every case has, and that this one's mask lacks. Its doubt is then 1."""


class CaseList(BaseModel, frozen=True):
    """The reply of `GET /nextslice/case-list`."""

    classes: list[ClassView]
    total: int
    counts: dict[State, int]
    """Over the whole pool. A signed case that needs a second look counts as both, as its signature stands."""
    test_cases: int
    matching: int
    pending: int
    """How many cases' figures are missing or old. They are being worked on."""
    has_model: bool
    cases: list[CaseRow]


class RemovalView(BaseModel, frozen=True):
    """A removal or a hint, which can be taken back."""

    version: int
    kind: Literal["end", "island", "hint"]
    class_name: str
    author: str


class CaseView(CaseRow, frozen=True):
    """A case as its view shows it."""

    round: int
    """The round whose model predicted, or 0 if none did."""
    proposed: list[str]
    """The names of the classes that come from a proposal."""
    edition: str
    hashes: list[int]
    """The CRC-32 of each of the mask's pictures, by which a page tells whether it holds the same."""
    origins: dict[int, Origin]
    """The origin of each confirmed slice."""
    doubts: list[float]
    doubtful: list[int]
    """The slices to check, the most doubtful first."""
    areas: list[int]
    """The pixels of all classes on each slice."""
    removals: list[RemovalView]


def ordered(store: Store, masks: CaseMasks, query: CaseQuery) -> tuple[list[Case], Counter[State]]:
    """Return the cases that a query asks for, and how many of the whole pool are in each state."""
    labels = store.labels.now()
    volumes = labels.index.volumes
    by_key = store.dataset.by_key
    figures = masks.figures
    expected = Expected(figures, labels)
    untouched = Standing()
    stands = {key: standing(known, labels.classes) for key, known in volumes.items() if key in by_key}
    signed = {key for key in stands if volumes[key].signed(labels.classes)}
    counts = Counter(each.state for each in stands.values())
    counts["untouched"] += len(by_key) - len(stands)
    counts["signed"] = len(signed)

    def size(key: str) -> float | None:
        voxels, ml = _sizes(figures.get(key), labels)
        sizes = ml or voxels or ()
        return sizes[query.of_class] if query.of_class < len(sizes) else None

    def is_in_state(key: str) -> bool:
        state = stands.get(key, untouched).state
        if query.state == "signed":
            return key in signed
        if query.state == "test":
            return labels.index.of(key).is_test_case
        if query.state == "unsigned":
            return state != "signed"
        return query.state in (None, state)

    values: dict[str, Callable[[str], Any]] = {
        "doubt": lambda key: _doubt(figures.get(key), expected.missing_in(key, figures.get(key))),
        "name": lambda key: by_key[key].name.casefold(),
        "state": lambda key: -STATES.index(stands.get(key, untouched).state),
        "confirmed": lambda key: len(volumes[key].confirmed) if key in volumes else 0,
        "size": size,
        "when": lambda key: stands.get(key, untouched).when,
    }
    keys = list(filter(is_in_state, by_key))
    if words := query.search.casefold().split():
        texts = {key: _searched_text(by_key[key], store.catalog.root) for key in keys}
        keys = [key for key, text in texts.items() if all(word in text for word in words)]
    found = {key: values[query.sort](key) for key in keys}
    with_value = [key for key in keys if found[key] is not None]
    without_value = [key for key in keys if found[key] is None]
    with_value.sort(key=found.__getitem__, reverse=query.descending)
    return [by_key[key] for key in (*with_value, *without_value)], counts


def case_list(
    store: Store, masks: CaseMasks, query: CaseQuery, holders: Mapping[str, str], *, has_model: bool
) -> CaseList:
    """Describe one page of the list. `holders` names who has each case that is leased, by its key."""
    pending = len(masks.outdated())
    cases, counts = ordered(store, masks, query)
    labels = store.labels.now()
    shown = cases[query.offset : query.offset + query.limit]
    expected = Expected(masks.figures, labels)
    return CaseList(
        classes=[ClassView.of(each) for each in labels.classes.classes],
        total=len(store.dataset.cases),
        counts={state: counts[state] for state in STATES},
        test_cases=sum(
            known.is_test_case for key, known in labels.index.volumes.items() if key in store.dataset.by_key
        ),
        matching=len(cases),
        pending=pending,
        has_model=has_model,
        cases=[
            _row(case, masks.figures.get(case.volume.key), labels, expected, holders.get(case.volume.key))
            for case in shown
        ],
    )


def case_view(case: Case, found: CaseMask, expected: Expected, held_by: str | None) -> CaseView:
    """Describe a case with its slices."""
    classes = found.labels.classes
    known = found.labels.index.of(case.volume.key)
    least = MIN_DOUBT * found.errors.max()
    worst_first = np.argsort(-found.doubts, kind="stable").tolist()
    return CaseView(
        **dict(_row(case, found.figures, found.labels, expected, held_by)),
        round=found.figures.round or 0,
        proposed=proposed_names(found.labels, case.volume),
        edition=found.edition,
        hashes=found.hashes,
        origins={index: known.supervision(index).origin for index in known.confirmed},
        doubts=found.doubts.round(6).tolist(),
        doubtful=[i for i in worst_first if found.doubts[i] > (0 if i in known.rough else least)],
        areas=found.areas,
        removals=[
            RemovalView(version=each.id, kind=each.kind, class_name=classes.get(each.class_id).name, author=each.author)
            for each in known.reshapings
            if each.class_id in classes.numbers
        ],
    )


def _searched_text(case: Case, root: Path) -> str:
    """A series goes by its UID, but people know it by its folder. That may name a patient, so it is not listed."""
    first = case.source.paths[0]
    words = [case.name, case.display.title]
    if first.is_relative_to(root):
        words.append(str(first.parent.relative_to(root)))
    if archive.is_archive(first):
        inside = Path(Packed.model_validate_json(case.source.part).files[0])
        words += [first.name, str(inside.parent)]
    return " ".join(words).casefold()


def _sizes(figures: Figures | None, labels: LabelView) -> tuple[list[int] | None, list[float] | None]:
    if not (figures and figures.voxels and figures.classes_revision == labels.classes.revision):
        return None, None
    size_ml = figures.voxel_ml
    return figures.voxels, [size_ml * count for count in figures.voxels] if size_ml else None


def _doubt(figures: Figures | None, missing: list[str]) -> float | None:
    if missing:
        return 1
    return figures.doubt if figures else None


def _row(case: Case, figures: Figures | None, labels: LabelView, expected: Expected, held_by: str | None) -> CaseRow:
    known = labels.index.of(case.volume.key)
    voxels, ml = _sizes(figures, labels)
    missing = expected.missing_in(case.volume.key, figures)
    return CaseRow(
        name=case.name,
        title=case.display.title,
        key=case.volume.key,
        **standing(known, labels.classes)._asdict(),
        signed=known.signed(labels.classes) is not None,
        is_test_case=known.is_test_case,
        hides_prediction=known.hides_prediction,
        held_by=held_by,
        confirmed_slices=len(known.confirmed),
        total_slices=case.volume.slices,
        voxels=voxels,
        ml=ml,
        doubt=_doubt(figures, missing),
        missing=missing,
    )
