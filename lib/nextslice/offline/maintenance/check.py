"""`nextslice check`: every stored file against its checksum, and the database against the label files."""

import sqlite3
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from rich.progress import track

from nextslice.dataset.state.database import FILE_NAME, Database
from nextslice.durable import checksum_path, matches_checksum
from nextslice.errors import UserError
from nextslice.labels.event_files import EventFiles
from nextslice.labels.events import EVENTS, Event
from nextslice.labels.labels import indexed_planes, unpacked
from nextslice.offline.maintenance import kinds
from nextslice.offline.maintenance.kinds import Kind

TABLES_OF_RECORDS = """SELECT tables.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table' AND columns.name = 'record'"""


@dataclass(frozen=True)
class Problem:
    """A stored file that is damaged or lost."""

    kind: Kind
    message: str


@dataclass
class Findings:
    """What a state or a backup holds, and which of its files cannot be trusted."""

    damaged: dict[Path, Problem] = field(default_factory=dict)
    whole: dict[int, Event] = field(default_factory=dict)
    """The label versions whose files are whole, by their ids."""
    indexed: dict[int, Event] = field(default_factory=dict)
    """The label versions that the database has."""

    @property
    def problems(self) -> list[str]:
        return [problem.message for problem in self.damaged.values()]

    def add(self, path: Path, kind: Kind, cause: str, remedy: str | None = None) -> None:
        """Note a file's problem, unless it has one already."""
        self.damaged.setdefault(path, Problem(kind, f"{path} {cause}. {remedy or kind.remedy}"))


def require_study(state: Path) -> None:
    if not ((state / FILE_NAME).exists() or (state / "labels").exists()):
        raise UserError(f"There is no study in {state}. If it has a state_dir, name it with --state-dir.")


def check(state: Path) -> Findings:
    """Verify every stored file of a state or a backup. This only reads, so a server may be running."""
    findings = Findings()
    with ExitStack() as stack:
        # The database first: files come before their rows, so a label that arrives meanwhile is no fault.
        database: Database | None
        try:
            database = stack.enter_context(closing(Database(state, read_only=True)))
            findings.indexed = _verified_versions(database)
        except (UserError, sqlite3.Error, ValueError):
            database = None
            findings.add(state / FILE_NAME, kinds.DATABASE, "is missing or damaged")

        files = kinds.stored_files(state)
        needed = kinds.needed(files)
        for path, kind in files.items():
            is_dispensable = kind.is_needed_only_of_newest_round and path not in needed
            if (path.exists() or not is_dispensable) and (cause := _damage(path, kind)):
                findings.add(path, kind, cause)
        _check_labels(state, database, findings)
    _check_gaps(files, findings)
    return findings


def _damage(path: Path, kind: Kind) -> str | None:
    """Say what is wrong with a file, judged by itself."""
    if kind is kinds.DATABASE and _has_been_served(path):
        return None
    is_as_stored = matches_checksum(path)
    if is_as_stored is False:
        return f"is damaged: it differs from {checksum_path(path).name}" if path.exists() else "is missing"
    if is_as_stored is None and kind.read:
        try:
            kind.read(path)
        except Exception:  # each library has errors of its own for a file that makes no sense
            return "is damaged" if path.exists() else None  # a round may have pruned it meanwhile
    return None


def _has_been_served(database: Path) -> bool:
    """A server turns the write-ahead log on, which the header records. From then on no checksum can hold."""
    if not database.exists():
        return False
    with database.open("rb") as file:
        return file.read(20)[18:] == b"\x02\x02"


def _verified_versions(database: Database) -> dict[int, Event]:
    """Return the database's label versions, or raise if any part of it cannot be read."""
    if (found := database.rows("PRAGMA integrity_check")[0][0]) != "ok":
        raise sqlite3.DatabaseError(found)
    for (table,) in database.rows(TABLES_OF_RECORDS):
        if database.rows(f"SELECT 1 FROM {table} WHERE NOT json_valid(record) LIMIT 1"):
            raise sqlite3.DatabaseError(table)
    return {number: EVENTS.validate_json(text) for number, text in database.rows("SELECT id, record FROM versions")}


def _check_labels(state: Path, database: Database | None, findings: Findings) -> None:
    files = EventFiles(state / "labels")
    sidecars = files.sidecars()
    for sidecar in track(sidecars, "Checking labels", transient=True, disable=not sys.stdout.isatty()):
        if sidecar in findings.damaged:
            continue
        try:
            event = files.event(sidecar)
        except UserError as error:
            findings.damaged[sidecar] = Problem(kinds.SIDECARS, f"{error} {kinds.RESTORE}")
            continue
        is_as_indexed = findings.indexed.get(event.id, event) == event
        if not is_as_indexed and matches_checksum(sidecar) is None:
            remedy = f"If the file is damaged, {kinds.RESTORE} If the database is, {kinds.REBUILD}"
            findings.add(sidecar, kinds.SIDECARS, "and the database disagree", remedy)
            continue
        try:
            expected = indexed_planes(event, files.read(event))
        except UserError as error:
            findings.damaged[files.mask_path(event)] = Problem(kinds.MASKS, str(error))
            continue
        findings.whole[event.id] = event
        if database and event.id in findings.indexed:
            rows = database.rows("SELECT slice, pixels FROM planes WHERE version = ?", event.id)
            if not is_as_indexed or {index: unpacked(pixels) for index, pixels in rows} != expected:
                findings.add(state / FILE_NAME, kinds.DATABASE, f"disagrees with {sidecar}")

    for number in sorted(findings.indexed.keys() - {int(sidecar.stem) for sidecar in sidecars}):
        lost = findings.indexed[number]
        findings.add(files.sidecar(lost), kinds.SIDECARS, f"is missing, which is version {number} of {lost.name}")


def _check_gaps(files: dict[Path, Kind], findings: Findings) -> None:
    """Find the lost files that left no checksum behind, as far as the others imply them."""
    if class_files := _of_kind(files, kinds.CLASSES):
        newest = max(int(path.stem) for path in class_files if path.stem.isdecimal())
        for revision in range(1, newest):
            if (path := class_files[0].with_stem(f"{revision:04d}")) not in files:
                findings.add(path, kinds.CLASSES, "is missing")
    if records := _of_kind(files, kinds.ROUNDS):
        model = records[-1].with_name("model.safetensors")
        if model not in files:
            findings.add(model, kinds.MODELS, "is missing")


def _of_kind(files: dict[Path, Kind], kind: Kind) -> list[Path]:
    return [path for path, found in files.items() if found is kind]
