"""A benchmark's output folder. A resumed benchmark reads from its tables which runs are finished."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from nextslice.arrays import Array
from nextslice.benchmark.outcome import Row
from nextslice.durable import replacing, write_text
from nextslice.errors import UserError
from nextslice.spreadsheets import as_text, from_text

RUN = ["strategy", "seed", "fold"]
CURVE = [*RUN, "round", "labelled_slices"]
TEXT_COLUMNS = {"case": str, "class": str, "reason": str}
MAY_CHANGE = {"strategies", "seeds", "ceiling"}
"""A benchmark can be extended by these and keep its finished runs."""
OPTIONAL = {"tools", "distances", "minutes"}
"""These are recorded only where they are not the default."""
RECIPE_EDITIONS = {"default": 7, "paper": 1}
"""Counts up when a recipe trains differently, so that its runs never join earlier ones. Other recipes are at 3."""


class FoldRecord(BaseModel, frozen=True):
    pool_cases: int
    pool_slices: int
    test_slices: int
    test_cases: list[str]


class StudyRecord(BaseModel, frozen=True):
    """`study.json`: the settings, the split and a hash of the data."""

    format: Literal[1] = 1
    data: str
    data_digest: str
    recipe_edition: int = 1
    classes: tuple[str, ...]
    start_slices: int
    settings: dict[str, object]
    folds: list[FoldRecord]
    notes: list[str]

    def last_round(self, strategy: str) -> object:
        longer = self.settings.get("random_rounds") if strategy == "random" else None
        return longer or self.settings.get("rounds")


class Results:
    """Reads and writes the tables, figures and record in a benchmark's output folder."""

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
        """Lock the folder for one benchmark, unless it holds the results of a different one."""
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
        """Read a table, and check that it is whole and has the `needed` columns. It is empty if there is none yet."""
        path = self.folder / f"{name}.csv"
        if not path.exists():
            return pd.DataFrame(columns=list(needed))
        if not path.read_bytes().endswith(b"\n"):
            raise UserError(
                f"{path} is cut off in its last line. Copy it again, or delete that line and run the benchmark again."
            )
        try:
            table = pd.read_csv(path, dtype=TEXT_COLUMNS, keep_default_na=False, na_values=[""])
        except ValueError as error:
            raise UserError(f"{path} cannot be read as the benchmark wrote it: {error}") from None
        if missing := [column for column in needed if column not in table]:
            raise UserError(f"{path} is not as the benchmark wrote it: it has no column {missing[0]}.")
        for column in needed:
            is_text = column == "strategy" or column in TEXT_COLUMNS
            if len(table) and not is_text and not pd.api.types.is_numeric_dtype(table[column]):
                raise UserError(f"{path} is not as the benchmark wrote it: its column {column} holds text.")
            if column in CURVE and table[column].isna().any():
                raise UserError(f"{path} is not as the benchmark wrote it: its column {column} has an empty cell.")
        return table

    def whole_runs(self, *needed: str) -> pd.DataFrame:
        """Read `results.csv` for a report, and check that every run in it goes on to its last round."""
        table = self.table("results", *CURVE, "dice", *needed)
        if cut_off := sorted(self.keys("results", RUN) - self.finished_runs()):
            strategy, seed, fold = cut_off[0]
            raise UserError(
                f"{self.folder / 'results.csv'} is cut off: {strategy} with seed {seed} and fold {fold} lacks its last "
                "round. Copy it again, or run the benchmark again, which redoes that run."
            )
        return table

    def finished_runs(self) -> set[tuple[object, ...]]:
        """Return the strategy, seed and fold of each run whose last round is in `results.csv`."""
        study = self.study()
        return {run[:3] for run in self.keys("results", [*RUN, "round"]) if run[3] == study.last_round(str(run[0]))}

    def keys(self, name: str, key: list[str]) -> set[tuple[object, ...]]:
        """Return the distinct values that a table has in the columns `key`."""
        return set(self.table(name, *key)[key].itertuples(index=False, name=None))

    def picks(self, strategy: str, seed: int, fold: int) -> dict[int, list[str]]:
        """Return the cases that a finished run labelled, by round."""
        table = self.table("picks", *RUN, "round", "case")
        rows = table[(table[RUN] == [strategy, seed, fold]).all(axis=1)]
        return rows.assign(case=rows["case"].map(from_text)).groupby("round")["case"].agg(list).to_dict()

    def add(self, name: str, about: dict[str, str | int], rows: Sequence[Row]) -> None:
        """Write a job's rows to a table, in place of any that an interrupted attempt left.

        Args:
            about: The columns that identify the job. The table is sorted by them, so timing never changes its order.
        """
        key, new = list(about), pd.DataFrame([{**about, **row} for row in rows])
        for column in new.columns.intersection(list(TEXT_COLUMNS)):
            new[column] = new[column].map(as_text)
        old = self.table(name, *key)
        old = old[(old[key] != list(about.values())).any(axis=1)]
        table = pd.concat([old, new]) if len(old) else new
        with replacing(self.folder / f"{name}.csv") as temporary:
            table.sort_values(key, kind="stable").to_csv(temporary, index=False, float_format="%.6g")

    def save_figures(self, strategy: str, arrays: dict[str, Array]) -> None:
        with replacing(self.folder / "figures" / f"{strategy}.npz") as temporary:
            np.savez_compressed(temporary, allow_pickle=False, **arrays)

    def figures(self) -> dict[str, dict[str, Array]]:
        found = {}
        for path in sorted(self.folder.glob("figures/[!.]*.npz")):
            try:
                with np.load(path, allow_pickle=False) as file:
                    found[path.stem] = dict(file)
            except (BadZipFile, EOFError, ValueError, zlib.error):
                raise UserError(f"{path} is damaged. Copy it again, or delete it to report without it.") from None
        return found

    def _check_same(self, record: StudyRecord) -> None:
        stored = self.study()
        if stored.data_digest != record.data_digest:
            raise UserError(f"{self.folder} holds results for other images or masks. Choose another --out.")
        for key in sorted((record.settings.keys() | stored.settings.keys() & OPTIONAL) - MAY_CHANGE):
            if (old := stored.settings.get(key)) != (new := record.settings.get(key)):
                change = f"{key} was {json.dumps(old)}, and is now {json.dumps(new)}"
                raise UserError(f"{self.folder} holds results for other settings: {change}. Choose another --out.")
        if stored.recipe_edition != record.recipe_edition:
            raise UserError(
                f"{self.folder} holds results of a release whose recipe trained differently. "
                "`nextslice report` still reads them. For new runs, choose another --out."
            )
