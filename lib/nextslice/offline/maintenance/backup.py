"""`nextslice backup`: a copy that is a whole state, made while the server runs."""

import filecmp
import shutil
from contextlib import closing
from pathlib import Path

from nextslice.dataset.state.database import FILE_NAME, Database
from nextslice.dataset.state.paths import claim
from nextslice.dataset.state.privacy import match_privacy
from nextslice.durable import replacing, write_text
from nextslice.errors import UserError
from nextslice.labels.event_files import EventFiles
from nextslice.labels.events import MaskEvent
from nextslice.offline.maintenance.rebuild import REPLACED

MARKER = "backup-of.txt"
LOGIN_FILES = ("accounts.json", "logouts.json")
COPIED_OTHERWISE = ("labels", "rounds", "cache", "pacs", "transfer")
"""These are copied by rules of their own, or are made again."""


def back_up(state: Path, out: Path) -> int:
    """Copy a state to `out`, and return how many label versions were new. None that is there is written over."""
    out, marker = out.resolve(), out / MARKER
    is_ours = marker.exists() and marker.read_text(encoding="utf-8") == ascii(str(state))
    if out.is_relative_to(state) or not (is_ours or not any(out.glob("*"))):
        raise UserError(f"{out} is neither empty nor an earlier backup of this study. Choose another folder.")
    with closing(Database(state, read_only=True)) as database:
        lock = claim(out)
        try:
            match_privacy(out, [state / FILE_NAME])
            write_text(marker, ascii(str(state)))
            if any(out.glob(f"{FILE_NAME}-wal")):
                raise UserError(f"A server has run on {out}, so it is a study of its own now. Choose another folder.")
            # The database is taken first and put in place last, so it never names a file that the copy lacks.
            with replacing(out / FILE_NAME) as temporary:
                database.copy_to(temporary)
                return _copy_files(state, out)
        finally:
            lock.release()


def login_files(state: Path) -> list[Path]:
    """List the files of a state that say who may log in."""
    return [state / name for name in LOGIN_FILES if (state / name).exists()]


def method_files(state: Path) -> list[Path]:
    """List what a method makes only once, such as a classifier. It is in a folder of its own beside the rounds."""
    folders = [path for path in state.glob("[!.]*") if not path.name.startswith((*COPIED_OTHERWISE, REPLACED))]
    return [path for folder in folders for path in folder.glob("*/[!.]*") if path.is_file()]


def newest_round_files(state: Path) -> list[Path]:
    """List the newest round's files. Its record comes last, since a round exists once that does."""
    newest = sorted(state.glob("rounds/*/round.json"))[-1:]
    return [path for record in newest for path in record.parent.glob("[!.]*") if path != record] + newest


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

    for path in [*login_files(state), *state.glob("classes/[!.]*"), *method_files(state), *newest_round_files(state)]:
        copy(path)
    return len(new)
