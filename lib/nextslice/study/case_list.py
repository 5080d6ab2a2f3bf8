"""The list of cases, and one case with its slices, as clients see them."""

from collections import Counter
from collections.abc import Callable, Container
from datetime import datetime
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from nextslice.dataset.cases import Case
from nextslice.labels.events import End, Origin
from nextslice.labels.labels import LabelView
from nextslice.labels.standing import Standing, State, standing
from nextslice.study.case_masks import CaseMask, CaseMasks, Figures
from nextslice.study.history import ClassView
from nextslice.study.parts import Parts

STATES: tuple[State, ...] = ("needs a second look", "in progress", "untouched", "signed")
MIN_DOUBT = 0.02
"""Of a case's most doubtful slice's, as the model left it. Slices with less are not pointed out."""


class CaseQuery(BaseModel, frozen=True):
    """Which cases to list, and in what order."""

    search: str = Field(default="", max_length=200)
    state: State | Literal["unsigned"] | None = None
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
    confirmed_slices: int
    total_slices: int
    voxels: list[int] | None
    ml: list[float] | None
    doubt: float | None


class CaseList(BaseModel, frozen=True):
    """The reply of `GET /nextslice/case-list`."""

    classes: list[ClassView]
    counts: dict[State, int]
    """Over the whole pool."""
    matching: int
    pending: int
    """How many cases' figures are missing or old. They are being worked on."""
    has_model: bool
    cases: list[CaseRow]


class RemovalView(BaseModel, frozen=True):
    """Something that was taken out of a case's prediction, and can be put back."""

    version: int
    kind: Literal["end", "island"]
    class_name: str
    author: str


class CaseView(CaseRow, frozen=True):
    """A case as its view shows it."""

    round: int | None
    edition: str
    hashes: list[str]
    """Of each slice of the mask, by which a page tells the slices that have changed."""
    origins: dict[int, Origin]
    """Of the confirmed slices."""
    doubts: list[float]
    doubtful: list[int]
    """The slices to check, the most doubtful first."""
    areas: list[int]
    """The pixels of all classes on each slice."""
    removals: list[RemovalView]


def ordered(parts: Parts, masks: CaseMasks, query: CaseQuery) -> tuple[list[Case], Counter[State]]:
    """Return the cases that a query asks for, and how many of the whole pool are in each state."""
    labels, by_key, figures = parts.store.labels.now(), parts.store.dataset.by_key, masks.figures
    volumes, untouched = labels.index.volumes, Standing()
    stands = {key: standing(known, labels.classes) for key, known in volumes.items() if key in by_key}
    counts = Counter(each.state for each in stands.values())
    counts["untouched"] += len(by_key) - len(stands)

    def size(key: str) -> float | None:
        found = _sizes(figures.get(key), labels)
        return sizes[query.of_class] if query.of_class < len(sizes := found[1] or found[0] or ()) else None

    values: dict[str, Callable[[str], Any]] = {
        "doubt": lambda key: figures[key].doubt if key in figures else None,
        "name": lambda key: by_key[key].name.casefold(),
        "state": lambda key: -STATES.index(stands.get(key, untouched).state),
        "confirmed": lambda key: len(volumes[key].confirmed) if key in volumes else 0,
        "size": size,
        "when": lambda key: stands.get(key, untouched).when,
    }
    states: Container[str] = STATES[:-1] if query.state == "unsigned" else [query.state] if query.state else STATES
    keys = [key for key in by_key if stands.get(key, untouched).state in states]
    for word in query.search.casefold().split():
        keys = [k for k in keys if word in f"{by_key[k].name} {by_key[k].display.title}".casefold()]
    found = {key: values[query.sort](key) for key in keys}
    keys = sorted((key for key in keys if found[key] is not None), key=found.__getitem__, reverse=query.descending)
    return [by_key[key] for key in (*keys, *(key for key, value in found.items() if value is None))], counts


def case_list(parts: Parts, masks: CaseMasks, query: CaseQuery) -> CaseList:
    """Describe one page of the list."""
    pending, (cases, counts), labels = len(masks.outdated()), ordered(parts, masks, query), parts.store.labels.now()
    shown = cases[query.offset : query.offset + query.limit]
    return CaseList(
        classes=[ClassView.of(each) for each in labels.classes.classes],
        counts={state: counts[state] for state in STATES},
        matching=len(cases),
        pending=pending,
        has_model=parts.scheduler.state.predictor is not None,
        cases=[_row(case, masks.figures.get(case.volume.key), labels) for case in shown],
    )


def case_view(case: Case, found: CaseMask) -> CaseView:
    """Describe a case with its slices."""
    classes, known = found.labels.classes, found.labels.index.of(case.volume.key)
    least = MIN_DOUBT * found.prediction.errors.max() if found.prediction else 0
    removed = [(each, each.class_id if isinstance(each, End) else each.classes[0]) for each in known.removals]
    return CaseView(
        **dict(_row(case, found.figures, found.labels)),
        round=found.figures.round,
        edition=found.edition,
        hashes=found.hashes,
        origins={index: history[-1].confirmed[index] for index, history in known.confirmed.items()},
        doubts=found.doubts.round(6).tolist(),
        doubtful=[i for i in np.argsort(-found.doubts, kind="stable").tolist() if found.doubts[i] > least],
        areas=found.areas,
        removals=[
            RemovalView(version=each.id, kind=each.kind, class_name=classes.get(key).name, author=each.author)
            for each, key in removed
            if key in classes.numbers
        ],
    )


def _sizes(figures: Figures | None, labels: LabelView) -> tuple[list[int] | None, list[float] | None]:
    if not (figures and figures.voxels and figures.classes_revision == labels.classes.revision):
        return None, None
    size_ml = figures.voxel_ml
    return figures.voxels, [size_ml * count for count in figures.voxels] if size_ml else None


def _row(case: Case, figures: Figures | None, labels: LabelView) -> CaseRow:
    known, (voxels, ml) = labels.index.of(case.volume.key), _sizes(figures, labels)
    return CaseRow(
        name=case.name,
        title=case.display.title,
        key=case.volume.key,
        **standing(known, labels.classes)._asdict(),
        signed=known.signed(labels.classes) is not None,
        confirmed_slices=len(known.confirmed),
        total_slices=case.volume.slices,
        voxels=voxels,
        ml=ml,
        doubt=figures.doubt if figures else None,
    )
