"""A benchmark's output folder. Its tables are also what a resumed benchmark goes by."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from nextslice.arrays import Array
from nextslice.durable import replacing, write_text
from nextslice.errors import UserError

RUN = ["strategy", "seed", "fold"]
TEXT_COLUMNS = {"case": str, "class": str, "reason": str}
FORMULA_STARTS = tuple("=+-@\t\r")
"""Text that a spreadsheet would run gets a quote in front."""
MAY_CHANGE = {"strategies", "seeds", "ceiling"}
"""A benchmark can be extended by these and keep its finished runs."""
RECIPE_EDITIONS = {"default": 2}
"""Counts up when a recipe trains differently, so that its runs are never compared with earlier ones."""


class FoldRecord(BaseModel, frozen=True):
    pool_cases: int
    pool_slices: int
    test_slices: int
    test_cases: list[str]


class StudyRecord(BaseModel, frozen=True):
    format: Literal[1] = 1
    data: str
    data_digest: str
    recipe_edition: int = 1
    classes: tuple[str, ...]
    start_slices: int
    settings: dict[str, object]
    folds: list[FoldRecord]
    notes: list[str]


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def study(self) -> StudyRecord:
        path = self.folder / "study.json"
        try:
            return StudyRecord.model_validate_json(path.read_bytes())
        except OSError:
            raise UserError(f"{self.folder} is not a benchmark's output folder: it has no study.json.") from None
        except ValidationError:
            raise UserError(f"{path} is damaged, not a benchmark's, or from a newer release of nextslice.") from None

    @contextmanager
    def writing(self, record: StudyRecord) -> Iterator[None]:
        """Take the folder for one benchmark, unless it holds the results of a different one."""
        lock = FileLock(self.folder / ".lock")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another benchmark is writing to {self.folder}.") from None
        except OSError as error:
            raise UserError(f"Results cannot be kept in {self.folder}: {error.strerror}.") from None
        try:
            if any(self.folder.glob("*.csv")):
                self._check_same(record)
            elif (self.folder / "study.json").exists():
                self.study()  # someone else's file of that name is not written over
            write_text(self.folder / "study.json", record.model_dump_json(indent=1) + "\n")
            yield
        finally:
            lock.release()

    def table(self, name: str, *needed: str) -> pd.DataFrame:
        """Empty if there is none yet."""
        path = self.folder / f"{name}.csv"
        if not path.exists():
            return pd.DataFrame(columns=list(needed))
        try:
            table = pd.read_csv(path, dtype=TEXT_COLUMNS, keep_default_na=False, na_values=[""])
        except ValueError as error:
            raise UserError(f"{path} cannot be read as the benchmark wrote it: {error}") from None
        if missing := [column for column in needed if column not in table]:
            raise UserError(f"{path} is not as the benchmark wrote it: it has no column {missing[0]}.")
        return table

    def finished(self, name: str, key: list[str]) -> set[tuple[object, ...]]:
        return set(self.table(name, *key)[key].itertuples(index=False, name=None))

    def picks(self, strategy: str, seed: int, fold: int) -> dict[int, list[str]]:
        """The cases that a finished run labelled, by round."""
        table = self.table("picks", *RUN, "round", "case")
        rows = table[(table[RUN] == [strategy, seed, fold]).all(axis=1)]
        names = [name[1:] if name[0] == "'" and name[1:].startswith(FORMULA_STARTS) else name for name in rows["case"]]
        return rows.assign(case=names).groupby("round")["case"].agg(list).to_dict()

    def add(self, name: str, about: dict[str, str | int], rows: Sequence[dict[str, str | int | float | bool]]) -> None:
        """Replace whatever an interrupted attempt left for the same job. Order never depends on timing."""
        key, new = list(about), pd.DataFrame([{**about, **row} for row in rows])
        for column in new.columns.intersection(list(TEXT_COLUMNS)):
            new[column] = [f"'{text}" if text.startswith(FORMULA_STARTS) else text for text in new[column]]
        old = self.table(name, *key)
        old = old[(old[key] != list(about.values())).any(axis=1)]
        table = pd.concat([old, new]) if len(old) else new
        with replacing(self.folder / f"{name}.csv") as temporary:
            table.sort_values(key, kind="stable").to_csv(temporary, index=False, float_format="%.6g")

    def save_figures(self, strategy: str, arrays: dict[str, Array]) -> None:
        with replacing(self.folder / "figures" / f"{strategy}.npz") as temporary:
            np.savez_compressed(temporary, **arrays)

    def figures(self) -> dict[str, dict[str, Array]]:
        found = {}
        for path in sorted(self.folder.glob("figures/[!.]*.npz")):
            with np.load(path, allow_pickle=False) as file:
                found[path.stem] = dict(file)
        return found

    def _check_same(self, record: StudyRecord) -> None:
        stored = self.study()
        if stored.data_digest != record.data_digest:
            raise UserError(f"{self.folder} holds results for other images or masks. Choose another --out.")
        for key in sorted((stored.settings | record.settings).keys() - MAY_CHANGE):
            if (old := stored.settings.get(key)) != (new := record.settings.get(key)):
                change = f"{key} was {json.dumps(old)}, and is now {json.dumps(new)}"
                raise UserError(f"{self.folder} holds results for other settings: {change}. Choose another --out.")
        if stored.recipe_edition != record.recipe_edition:
            raise UserError(
                f"{self.folder} holds results of a release whose recipe trained differently. "
                "`nextslice report` still reads them. For new runs, choose another --out."
            )
