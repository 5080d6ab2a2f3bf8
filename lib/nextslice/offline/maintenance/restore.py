"""`nextslice restore`: bring back what a state has lost from a backup, and keep everything that is newer."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from nextslice.dataset.state.database import FILE_NAME, Database
from nextslice.dataset.state.formats import refuse_newer
from nextslice.dataset.state.paths import claim
from nextslice.dataset.state.privacy import match_privacy
from nextslice.durable import checksum_path
from nextslice.errors import UserError
from nextslice.labels.copying import stamp
from nextslice.labels.event_files import EventFiles
from nextslice.labels.events import Event, MaskEvent
from nextslice.offline.maintenance import kinds
from nextslice.offline.maintenance.check import check
from nextslice.offline.maintenance.copies import Copier
from nextslice.offline.maintenance.merging import append_labels
from nextslice.offline.maintenance.rebuild import rebuild_locked


@dataclass(frozen=True)
class Restored:
    """How many label versions were brought back, and how many the state had that the backup lacks."""

    versions: int
    newer: int
    has_older_accounts: bool
    """Whether the accounts are the backup's, so that any later change of them is undone."""


def restore(backup: Path, state: Path) -> Restored:
    """Merge a backup into a state, which may be damaged or missing. The backup is only read.

    Only a damaged file is replaced, and it goes to a `replaced-` folder. If this is interrupted, run it again.
    """
    backup = backup.resolve()
    saved = _verified_labels(backup, state)
    lock = claim(state)
    try:
        findings = check(state)
        own = findings.indexed | findings.whole
        _refuse_other_study(backup, saved, state, own.values())
        match_privacy(state, [backup / FILE_NAME])
        mender = _Mender(backup, state, damaged=set(findings.damaged))
        # Labelling may have gone on in an empty state, whose ids then began again.
        clashing = {event.id for event in saved if stamp(own.get(event.id, event)) != stamp(event)}
        if clashing:
            versions = mender.mend_labels(event for event in saved if event.id in own.keys() - clashing)
        else:
            mender.mend_classes(is_state_empty=not own)
            versions = mender.mend_labels(saved)
            mender.mend_rounds()
        has_older_accounts = mender.mend(backup / kinds.ACCOUNTS.pattern)
        mender.mend(backup / kinds.LOGOUTS.pattern)
        rebuild_locked(state, salvage_from=state if own else backup, kept=mender.copier.replaced)
        if clashing:
            versions += append_labels(backup, saved, state)
    finally:
        lock.release()
    newer = set(map(stamp, own.values())) - set(map(stamp, saved))
    return Restored(versions, len(newer), has_older_accounts)


class _Mender:
    """Copy the files of a whole backup that a state lacks, or has among its `damaged`. Paths are the backup's."""

    def __init__(self, backup: Path, state: Path, damaged: set[Path]) -> None:
        self.copier = Copier(backup, state)
        self._backup = backup
        self._damaged = damaged

    def mend(self, path: Path) -> bool:
        """Copy a file unless the state has a good one, and return whether it was copied."""
        if self._has_good(path) or not path.exists():
            return False
        self.copier.copy(path, keeps_old=True)
        return True

    def mend_labels(self, events: Iterable[Event]) -> int:
        """Mend these events' files, and return how many events needed it. Each sidecar comes last."""
        files = EventFiles(self._backup / "labels")
        mended = 0
        for event in events:
            sidecar = files.sidecar(event)
            masks = [files.mask_path(event)] if isinstance(event, MaskEvent) else []
            if not self._has_good(sidecar):  # so nothing vouched for its mask
                self._damaged.update(self.copier.place(mask) for mask in masks if not self.copier.is_same(mask))
            copied = [self.mend(path) for path in [*masks, sidecar]]
            if any(copied):
                mended += 1
        return mended

    def mend_classes(self, *, is_state_empty: bool) -> None:
        saved = kinds.CLASSES.paths(self._backup)
        if not is_state_empty:
            self._damaged.update(self.copier.place(path) for path in saved if self._has_changed_since_backup(path))
        if not saved or self._has_other(saved[0]):
            # The state's classes have another history. They give way only if no label uses them.
            if not is_state_empty:
                return
            if (folder := self.copier.place(self._backup / "classes")).exists():
                self.copier.set_aside(folder)
        for path in saved:
            self.mend(path)

    def mend_rounds(self) -> None:
        """Mend what rounds have made. A round of the state's is never mixed with another of the same number."""
        files = kinds.stored_files(self._backup)
        needed = kinds.needed(files)
        records = [path for path, kind in files.items() if kind is kinds.ROUNDS]
        # What a round with a good record lacks, and has no checksum of, was deleted on purpose.
        finished = {record.parent for record in records if self._has_good(record)}
        others = {record.parent for record in records if self._is_other_round(record)}
        for path, kind in files.items():
            if kind.is_peoples_work or not kind.is_backed_up or path.parent in others:
                continue
            if self.copier.place(path) in self._damaged or (path in needed and path.parent not in finished):
                self.mend(path)

    def _is_other_round(self, record: Path) -> bool:
        telling = (record, record.with_name("model.safetensors"))
        return any(map(self._has_other, telling)) and not any(map(self.copier.is_same, telling))

    def _has_changed_since_backup(self, path: Path) -> bool:
        """For a file that was stored without a checksum, that of its copy is the one that counts."""
        has_own_checksum = checksum_path(self.copier.place(path)).exists()
        return not has_own_checksum and checksum_path(path).exists() and self._has_other(path)

    def _has_good(self, path: Path) -> bool:
        own = self.copier.place(path)
        return own.exists() and own not in self._damaged

    def _has_other(self, path: Path) -> bool:
        return path.exists() and self._has_good(path) and not self.copier.is_same(path)


def _verified_labels(backup: Path, state: Path) -> list[Event]:
    """Return a backup's label versions in order, or raise unless every file of it is whole."""
    if backup == state or not any((backup / name).exists() for name in (FILE_NAME, kinds.MARKER)):
        raise UserError(f"{backup} is no backup. Name a folder that `nextslice backup` wrote.")
    refuse_newer(backup)
    findings = check(backup)
    if findings.damaged:
        heading = f"This backup is damaged, so nothing was restored. To mend it, name it as --state-dir {backup}:"
        raise UserError("\n  ".join([heading, *findings.problems]))
    return list(findings.whole.values())


def _refuse_other_study(backup: Path, saved: list[Event], state: Path, own: Iterable[Event]) -> None:
    keys = {event.volume.key for event in own}
    with suppress(UserError, sqlite3.Error), closing(Database(state, read_only=True)) as database:
        keys |= {key for (key,) in database.rows("SELECT key FROM volumes")}
    if keys and saved and keys.isdisjoint(event.volume.key for event in saved):
        raise UserError(f"{backup} is a backup of another study: none of its labelled images is known in {state}.")
