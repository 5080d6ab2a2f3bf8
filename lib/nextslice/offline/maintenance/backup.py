"""`nextslice backup`: a copy that is a whole state, made while the server runs."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from nextslice.dataset.state.database import FILE_NAME, Database
from nextslice.dataset.state.paths import claim
from nextslice.dataset.state.privacy import match_privacy
from nextslice.durable import checksum_path, matches_checksum, storing, write_text
from nextslice.errors import UserError
from nextslice.offline.maintenance import kinds
from nextslice.offline.maintenance.check import Findings, check, require_study
from nextslice.offline.maintenance.copies import Copier


@dataclass(frozen=True)
class BackedUp:
    """How many label versions were new, and what is still damaged in the state or the backup."""

    versions: int
    problems: list[str]


def back_up(state: Path, out: Path) -> BackedUp:
    """Copy a state to `out`. No damaged file is copied, and no good copy is written over by one.

    While people's work is damaged, nothing is copied. A damaged model keeps only the rounds' files from being copied.
    """
    require_study(state)
    out = out.resolve()
    marker = out / kinds.MARKER
    is_ours = marker.exists() and marker.read_bytes() == ascii(str(state)).encode()
    if out.is_relative_to(state) or (any(out.glob("*")) and not is_ours):
        raise UserError(
            f"{out} is not empty, and {marker} does not name it as a backup of this study. Choose another folder."
        )
    findings = check(state)
    if any(problem.kind.is_peoples_work for problem in findings.damaged.values()):
        raise UserError("\n  ".join(["The study is damaged, so nothing was backed up:", *findings.problems]))

    lock = claim(out)
    try:
        match_privacy(out, [state / FILE_NAME])
        write_text(marker, ascii(str(state)))
        if any(log.stat().st_size for log in out.glob(f"{FILE_NAME}-wal")):
            raise UserError(f"A server has run on {out}, so it is a study of its own now. Choose another folder.")
        earlier = check(out)
        for log in out.glob(f"{FILE_NAME}-*"):  # reading a database that has been served leaves an empty log
            log.unlink()
        _refuse_other_history(state, out, earlier)
        # The database is taken first and put in place last, so it never names a file that the copy lacks.
        with storing(out / FILE_NAME) as temporary:
            _copy_database(state, temporary)
            versions = _copy_files(state, out, earlier, only_peoples_work=bool(findings.damaged))
        left = check(out).problems if earlier.damaged else []
    finally:
        lock.release()
    return BackedUp(versions, findings.problems + left)


def _refuse_other_history(state: Path, out: Path, earlier: Findings) -> None:
    """Raise if the backup has a label or a change of the classes that the state has lost, or has otherwise."""
    back = Copier(out, state)
    for copy, kind in kinds.stored_files(out).items():
        if kind.is_never_changed and copy not in earlier.damaged and not back.is_same(copy):
            raise UserError(
                f"{back.place(copy)} is missing, or differs from its copy {copy}, so nothing was backed up. "
                "Run `nextslice restore`, or back up to another folder."
            )


def _copy_database(state: Path, path: Path) -> None:
    try:
        with closing(Database(state, read_only=True)) as database:
            database.copy_to(path)
    except sqlite3.Error as error:
        raise UserError(f"{state / FILE_NAME} could not be copied to {path.parent}: {error}.") from error


def _copy_files(state: Path, out: Path, earlier: Findings, *, only_peoples_work: bool) -> int:
    """Bring the backup's files up to date, and return how many label versions it lacked."""
    copier = Copier(state, out)
    files = kinds.stored_files(state)
    needed = kinds.needed(files)
    versions = 0
    for path, kind in files.items():
        copy = copier.place(path)
        is_damaged = copy in earlier.damaged
        if kind is kinds.DATABASE or (only_peoples_work and not kind.is_peoples_work):
            continue
        if path not in needed and not is_damaged:
            continue
        is_same = copier.is_same(path)
        if is_same and checksum_path(copy).exists() and not is_damaged:
            continue
        if kind is kinds.SIDECARS and not copy.exists():
            versions += 1
        # A file without a checksum may have changed by damage, so the copy that it replaces is kept.
        is_trusted = is_same or (matches_checksum(path) is True and not is_damaged)
        try:
            copier.copy(path, keeps_old=not is_trusted)
        except FileNotFoundError:
            if kind.is_peoples_work:  # a round may have pruned any other meanwhile
                raise
    return versions
