"""`nextslice backup`: a copy that is a whole state, made while the server runs."""

import filecmp
import shutil
from contextlib import closing
from pathlib import Path

from nextslice.annotations.event_files import EventFiles
from nextslice.annotations.events import MaskEvent
from nextslice.durable import replacing, write_text
from nextslice.errors import UserError
from nextslice.storage.database import FILE_NAME, Database
from nextslice.storage.paths import claim

MARKER = "backup-of.txt"
COPIED_OTHERWISE = ("labels", "rounds", "cache", "pacs", "transfer")
"""These are copied by rules of their own, or are made again."""


def back_up(state: Path, out: Path) -> int:
    """Returns how many label versions are new to `out`. One that is there already is never written over."""
    out, marker = out.resolve(), out / MARKER
    is_ours = marker.exists() and marker.read_text(encoding="utf-8") == ascii(str(state))
    if out.is_relative_to(state) or not (is_ours or not any(out.glob("*"))):
        raise UserError(f"{out} is neither empty nor an earlier backup of this study. Choose another folder.")
    with closing(Database(state, read_only=True)) as database:
        lock = claim(out)
        try:
            write_text(marker, ascii(str(state)))
            if any(out.glob(f"{FILE_NAME}-wal")):
                raise UserError(f"A server has run on {out}, so it is a study of its own now. Choose another folder.")
            # The database is taken first and put in place last, so it never names a file that the copy lacks.
            with replacing(out / FILE_NAME) as temporary:
                database.copy_to(temporary)
                return _copy_files(state, out)
        finally:
            lock.release()


def _copy_files(state: Path, out: Path) -> int:
    def copy(path: Path) -> None:
        with replacing(out / path.relative_to(state)) as temporary:
            shutil.copy2(path, temporary)

    files, copies = EventFiles(state / "labels"), EventFiles(out / "labels")
    for sidecar in copies.sidecars():
        original = state / sidecar.relative_to(out)
        if not (original.exists() and filecmp.cmp(original, sidecar)):
            raise UserError(f"{original} is missing, or differs from its copy in {out}. Run `nextslice check`.")
    new = [path for path in files.sidecars() if not (out / path.relative_to(state)).exists()]
    for sidecar in new:
        if isinstance(event := files.event(sidecar), MaskEvent):
            files.verify(event)
            copy(files.mask_path(event))
        copy(sidecar)

    # A method keeps what it makes only once, such as a classifier, in a folder of its own beside the rounds.
    stages = [path for path in state.glob("*/*/[!.]*") if path.is_file() and path.parts[-3] not in COPIED_OTHERWISE]
    newest = sorted(state.glob("rounds/*/round.json"))[-1:]
    others = [path for record in newest for path in record.parent.glob("[!.]*") if path != record]
    for path in [*state.glob("accounts.json"), *state.glob("classes/[!.]*"), *stages, *others, *newest]:
        copy(path)
    return len(new)
