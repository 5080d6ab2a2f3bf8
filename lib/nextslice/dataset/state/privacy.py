"""Keep a state folder as private as the images whose content it holds."""

import logging
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

logger = logging.getLogger(__name__)

STATE_FOLDERS = ("labels", "classes", "rounds", "deal", "pacs", "cache", "transfer")
STATE_FILES = ("nextslice.", "accounts.", "logouts.", "sources.", "replaced-", "backup-of.", ".")
"""How the names of a state's other entries begin."""
GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def match_privacy(state: Path, originals: Iterable[Path]) -> None:
    """Close the state to its group, and to other users, unless they can read every one of `originals`.

    An original is a file to read or a folder to enter. No permission is ever added.
    """
    if os.name != "posix" or not (status := state.stat()).st_mode & GROUP_AND_OTHERS:
        return
    barred = 0
    for path in _with_parents(originals):
        if (barred := barred | _barred_by(path, status.st_gid)) == GROUP_AND_OTHERS:
            break
    close_to(state, barred)


def close_to(state: Path, barred: int = GROUP_AND_OTHERS) -> None:
    """Take the permission bits `barred` from a state folder, or from its own entries if it also holds other files."""
    if not state.stat().st_mode & barred:
        return
    entries = list(state.iterdir())
    own = [path for path in entries if path.name in STATE_FOLDERS or path.name.startswith(STATE_FILES)]
    try:
        if own == entries and not state.stat().st_mode & stat.S_ISVTX:
            paths = [state]
        else:
            for name in STATE_FOLDERS:
                (state / name).mkdir(exist_ok=True)
            paths = [state / name for name in STATE_FOLDERS] + [path for path in own if path.name[0] != "."]
        for path in paths:
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~barred)
    except OSError as error:
        logger.warning("More users can read %s than the images, and it cannot be closed: %s", state, error.strerror)


def _with_parents(paths: Iterable[Path]) -> Iterator[Path]:
    folders: set[Path] = set()
    for path in paths:
        yield path
        folder = Path(os.path.realpath(path)).parent if os.path.islink(path) else path.parent
        if folder not in folders:
            folders.add(folder)
            yield from (real := folder.resolve(), *real.parents)


def _barred_by(path: Path, group: int) -> int:
    """Return the permission bits of those whom `path` keeps out: members of `group`, other users, both or neither."""
    try:
        status = path.stat()
    except OSError:
        return 0
    for_others = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
    if status.st_mode & for_others:
        return 0
    is_groups = status.st_gid == group and status.st_mode & (for_others << 3) and not _has_access_list(path)
    return stat.S_IRWXO if is_groups else GROUP_AND_OTHERS


def _has_access_list(path: Path) -> bool:
    """With an ACL, the group's bits are only a limit on the named users, and say nothing about the group."""
    if sys.platform == "linux":
        with suppress(OSError):
            return "system.posix_acl_access" in os.listxattr(path)
    return False
