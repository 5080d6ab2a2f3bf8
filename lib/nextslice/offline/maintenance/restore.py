"""`nextslice restore`: bring back what a state has lost from a backup, and keep everything that is newer."""

import filecmp
import shutil
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from nextslice.dataset.state.database import FILE_NAME, Database
from nextslice.dataset.state.formats import refuse_newer
from nextslice.dataset.state.paths import claim
from nextslice.dataset.state.privacy import match_privacy
from nextslice.durable import replacing
from nextslice.errors import UserError
from nextslice.labels.classes import AddClass, ClassList
from nextslice.labels.copying import EventCopier, not_yet_copied, stamp
from nextslice.labels.event_files import EventFiles
from nextslice.labels.events import End, Event, MaskEvent, Reading
from nextslice.labels.index import LabelIndex
from nextslice.labels.labels import Labels
from nextslice.offline.maintenance.backup import login_files, method_files, newest_round_files
from nextslice.offline.maintenance.rebuild import folder_for_replaced, rebuild_locked


@dataclass(frozen=True)
class Restored:
    """How many label versions were brought back, and how many the state had that the backup lacks."""

    versions: int
    newer: int


def restore(backup: Path, state: Path) -> Restored:
    """Merge a backup into a state, which may be damaged or missing. The backup is only read.

    Nothing is deleted: a file that is replaced goes to a `replaced-` folder. If this is interrupted, run it again.
    """
    backup = backup.resolve()
    if backup == state or not (backup / FILE_NAME).exists():
        raise UserError(f"{backup} is no backup. Name a folder that `nextslice backup` wrote.")
    refuse_newer(backup)
    saved = _verified(EventFiles(backup / "labels"))
    lock = claim(state)
    try:
        own = _readable(EventFiles(state / "labels"))
        _refuse_other_study(backup, saved, state, own)
        match_privacy(state, [backup / FILE_NAME])
        known = {event.id: stamp(event) for event in own}
        # Labelling may have gone on in an empty state, whose ids then began again.
        has_same_ids = all(known.get(event.id, stamp(event)) == stamp(event) for event in saved)
        files = _Files(backup, state, replaced := folder_for_replaced(state))
        versions = files.mend_labels(saved, only_present=not has_same_ids)
        if has_same_ids:
            files.mend_classes(is_state_empty=not own)
            files.mend_models()
        # The state's own accounts win, so that none that was removed, and no old password, comes back.
        files.copy_missing(login_files(backup))
        rebuild_locked(state, salvage_from=state if own else backup, kept=replaced)
        if not has_same_ids:
            versions += _append(backup, saved, state)
    finally:
        lock.release()
    return Restored(versions, newer=len(set(map(stamp, own)) - set(map(stamp, saved))))


class _Files:
    """Copy files from a backup to the same places in a state. What was there is moved to the folder `replaced`."""

    def __init__(self, backup: Path, state: Path, replaced: Path) -> None:
        self._backup, self._state, self._replaced = backup, state, replaced

    def mend_labels(self, saved: list[Event], *, only_present: bool) -> int:
        """Copy the events whose files are missing or damaged, and return how many. Each sidecar comes last."""
        files, mended = EventFiles(self._backup / "labels"), 0
        for event in saved:
            if not only_present or self._is_same(files.sidecar(event)):
                paths = [files.mask_path(event)] if isinstance(event, MaskEvent) else []
                copied = [self._mend(path) for path in [*paths, files.sidecar(event)]]
                mended += any(copied)
        return mended

    def mend_classes(self, *, is_state_empty: bool) -> None:
        saved = sorted(self._backup.glob("classes/[0-9]*.json"))
        has_other_history = not saved or any(self._own(path).exists() and not self._is_same(path) for path in saved)
        if is_state_empty and has_other_history and (self._state / "classes").exists():
            self._set_aside(self._state / "classes")
        for path in saved:
            self._mend(path)

    def mend_models(self) -> None:
        """Copy the backup's newest round, unless the state has another by that number."""
        paths = newest_round_files(self._backup)
        if paths and (not self._own(paths[-1]).exists() or self._is_same(paths[-1])):
            for path in paths:
                self._mend(path)
        self.copy_missing(method_files(self._backup))

    def copy_missing(self, paths: list[Path]) -> None:
        for path in paths:
            if not self._own(path).exists():
                self._mend(path)

    def _mend(self, path: Path) -> bool:
        """Make the state's file the same as this one of the backup. Return whether it was not."""
        if self._is_same(path):
            return False
        if self._own(path).exists():
            self._set_aside(self._own(path))
        with replacing(self._own(path)) as temporary:
            shutil.copy2(path, temporary)
        return True

    def _set_aside(self, path: Path) -> None:
        kept = self._replaced / path.relative_to(self._state)
        kept.parent.mkdir(parents=True, exist_ok=True)
        path.rename(kept)

    def _is_same(self, path: Path) -> bool:
        return self._own(path).exists() and filecmp.cmp(path, self._own(path), shallow=False)

    def _own(self, path: Path) -> Path:
        return self._state / path.relative_to(self._backup)


def _verified(files: EventFiles) -> list[Event]:
    try:
        events = [files.event(path) for path in files.sidecars()]
        for event in events:
            if isinstance(event, MaskEvent):
                files.verify(event)
    except UserError as error:
        raise UserError(f"This backup is damaged, so nothing was restored from it. {error}") from error
    return events


def _readable(files: EventFiles) -> list[Event]:
    events = []
    for path in files.sidecars():
        with suppress(UserError):
            events.append(files.event(path))
    return events


def _refuse_other_study(backup: Path, saved: list[Event], state: Path, own: list[Event]) -> None:
    keys = {event.volume.key for event in own}
    with suppress(UserError, sqlite3.Error), closing(Database(state, read_only=True)) as database:
        keys |= {key for (key,) in database.rows("SELECT key FROM volumes")}
    if keys and saved and keys.isdisjoint(event.volume.key for event in saved):
        raise UserError(f"{backup} is a backup of another study: none of its labelled images is known in {state}.")


def _append(backup: Path, saved: list[Event], state: Path) -> int:
    """Add the backup's events after the state's own, under new ids, and return how many were missing."""
    with closing(Database(backup, read_only=True)) as database:
        old = Labels(database, backup)
        old.index = LabelIndex().after(*saved)
        classes = old.classes
    with closing(Database(state)) as database:
        labels, added = Labels(database, state), 0
        labels.catch_up()
        class_ids, numbers = _adopt_classes(classes, labels), count(labels.files.highest_id() + 1)
        for key, known in old.index.volumes.items():
            copier = EventCopier(labels, known.events, lambda: next(numbers))
            for event in not_yet_copied(known.events, labels.index.of(key)):
                copier.add(_with_class_ids(event, class_ids), old.files.read(event))
                added += 1
    return added


def _adopt_classes(saved: ClassList, labels: Labels) -> dict[str, str]:
    """Add the backup's classes that the state lacks. Return the state's id for each of the backup's."""
    ids: dict[str, str] = {}
    for each in sorted(saved.classes, key=lambda each: len(saved.outer_classes(saved.numbers[each.id]))):
        if not (labels.classes.legend.find(each.name) or each.id in labels.classes.numbers):
            added = AddClass(name=each.name, parent=ids.get(each.parent or ""), code=each.code)
            labels.change_classes(added, author="restore")
        number = labels.classes.legend.find(each.name) or labels.classes.numbers[each.id]
        ids |= dict.fromkeys(each.ids, labels.classes.ids[number - 1])
    return ids


def _with_class_ids(event: Event, ids: dict[str, str]) -> Event:
    if isinstance(event, End):
        return event.model_copy(update={"class_id": ids.get(event.class_id, event.class_id)})
    if not isinstance(event, MaskEvent):
        return event
    if isinstance(event, Reading):
        event = event.model_copy(update={"overlaps": {ids.get(k, k): each for k, each in event.overlaps.items()}})
    classes, answered = (tuple(ids.get(key, key) for key in keys) for keys in (event.classes, event.answered))
    return event.model_copy(update={"classes": classes, "answered": tuple(sorted(set(answered)))})
