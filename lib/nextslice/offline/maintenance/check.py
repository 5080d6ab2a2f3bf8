"""`nextslice check`: every label file against its sidecar, and the database against the label files."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import torch
from rich.progress import track

from nextslice.dataset.state.database import FILE_NAME, Database
from nextslice.errors import UserError
from nextslice.labels.class_log import ClassLog
from nextslice.labels.classes import ClassList
from nextslice.labels.event_files import EventFiles
from nextslice.labels.events import EVENTS, Event
from nextslice.labels.labels import indexed_planes, unpacked
from nextslice.model.inference.model import Model
from nextslice.rounds.records import Rounds

REBUILD = "`nextslice check --rebuild` mends this."
RESTORE = "`nextslice restore` brings it back from a backup."


@dataclass
class Findings:
    """How many label versions are whole, and a sentence for each problem."""

    versions: int = 0
    problems: list[str] = field(default_factory=list)


def check(state: Path) -> Findings:
    """Verify a state's labels, classes, database and newest model. This only reads, so a server may be running."""
    if not ((state / FILE_NAME).exists() or (state / "labels").exists()):
        raise UserError(f"There is no study in {state}. If it has a state_dir, name it with --state-dir.")
    files, findings = EventFiles(state / "labels"), Findings()
    # The database first: files come before their rows, so a label that arrives meanwhile is no fault.
    database, indexed = None, dict[int, Event]()
    try:
        database = Database(state, read_only=True)
        if (found := database.rows("PRAGMA integrity_check")[0][0]) != "ok":
            raise sqlite3.DatabaseError(found)
        indexed = {n: EVENTS.validate_json(text) for n, text in database.rows("SELECT id, record FROM versions")}
    except (UserError, sqlite3.Error, ValueError):
        findings.problems.append(f"{state / FILE_NAME} is missing or damaged. {REBUILD}")

    try:
        ClassLog(state, ClassList())
    except UserError as error:
        findings.problems.append(str(error))

    seen = set()
    for path in track(files.sidecars(), "Checking labels", transient=True):
        seen.add(int(path.stem))
        try:
            version = files.event(path)
            expected = indexed_planes(version, files.read(version))
        except UserError as error:
            findings.problems.append(str(error))
            continue
        findings.versions += 1
        if database and version.id in indexed:
            rows = dict(database.rows("SELECT slice, pixels FROM planes WHERE version = ?", version.id))
            if indexed[version.id] != version or {i: unpacked(pixels) for i, pixels in rows.items()} != expected:
                findings.problems.append(f"The database disagrees with {path}. {REBUILD}")
    for lost in (indexed[number] for number in sorted(indexed.keys() - seen)):
        findings.problems.append(f"{files.sidecar(lost)}, version {lost.id} of {lost.name}, is missing. {RESTORE}")
    if database:
        with closing(database):
            findings.problems += _model_problems(database, state)
    return findings


def _model_problems(database: Database, state: Path) -> Iterator[str]:
    try:
        rounds = Rounds(database, state)
    except UserError as error:
        yield str(error)
        return
    try:
        if rounds.latest:
            Model.load(rounds.model_path(rounds.number), torch.device("cpu"))
    except UserError as error:
        yield f"{rounds.model_path(rounds.number)}: {error}. The next round trains a new one."
