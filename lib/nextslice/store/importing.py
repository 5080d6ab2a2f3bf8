"""Importing a folder of finished masks."""

import hashlib
import logging
from collections import defaultdict
from pathlib import Path, PurePosixPath

from nextslice.errors import UserError
from nextslice.images.discover import Skipped, shown, walk, without_mask_ending
from nextslice.images.formats import reading, split_suffix
from nextslice.images.masks import read_mask
from nextslice.store.desk import Desk
from nextslice.store.location import is_state_folder
from nextslice.store.store import Store, Subject
from nextslice.store.volumes import Entry

logger = logging.getLogger(__name__)


def import_labels(folder: Path, store: Store, desk: Desk) -> list[Skipped]:
    """Pair masks with images by name. A mask that was imported before is passed over, so a restart adds nothing."""
    if not folder.is_dir():
        raise UserError(f"--conf import_labels {folder}: there is no such folder.")
    by_ending: dict[str, list[Entry]] = defaultdict(list)
    for name, entry in store.inventory.by_name.items():
        parts = PurePosixPath(name).parts
        for first in range(len(parts)):
            by_ending["/".join(parts[first:])].append(entry)
    images = {path.resolve() for entry in store.inventory.entries for path in entry.source.paths}

    skipped, paired, imported = [], dict[str, str](), 0
    for _, paths in walk(folder, lambda inner: not is_state_folder(inner)):
        for path in (path for path in paths if path.resolve() not in images):
            file = shown(path, folder)
            try:
                entry = _image_for(split_suffix(file)[0], by_ending)
                if (other := paired.setdefault(entry.volume.key, file)) != file:
                    raise UserError(f"{other} is a mask of the same image")
                imported += _import(path, entry, store, desk)
            except UserError as error:
                skipped.append(Skipped(f"{folder.name}/{file}", f"this mask was not imported: {error}"))
    logger.info("Imported %d new mask(s) from %s", imported, folder)
    return skipped


def _image_for(stem: str, by_ending: dict[str, list[Entry]]) -> Entry:
    plain = without_mask_ending(stem)
    entries = by_ending.get(stem) or by_ending.get(plain) or []
    if len({entry.volume.key for entry in entries}) > 1:
        raise UserError(f"its name fits several images: {', '.join(entry.name for entry in entries)}")
    if not entries:
        raise UserError(f"no image is called {plain}")
    return entries[0]


def _import(path: Path, entry: Entry, store: Store, desk: Desk) -> bool:
    with reading(path), path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if any(version.imported_sha256 == digest for version in store.labels.ledger.of(entry.volume.key).versions):
        return False
    drawing = read_mask(path, entry.volume.layout, store.labels.classes)
    desk.take_over(Subject(entry.name, entry.volume, entry), drawing, sha256=digest)
    return True
