"""The kinds of file that a state holds. `check`, `backup` and `restore` all go by this one table."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open

from nextslice.dataset.state.accounts import Accounts
from nextslice.dataset.state.database import FILE_NAME
from nextslice.dataset.state.lookup import SOURCES
from nextslice.durable import CHECKSUM, PARTIAL
from nextslice.labels.class_log import read_class_event
from nextslice.rounds.records import Round
from nextslice.rounds.scores import Scores

MARKER = "backup-of.txt"
REPLACED = "replaced-"

RESTORE = "`nextslice restore` brings it back from a backup."
REBUILD = "`nextslice check --rebuild` mends this."
DELETE_FILE = f"Restore it from a backup, or delete it and its {CHECKSUM} file; no label depends on it."
DELETE_FOLDER = "Restore it from a backup, or delete its folder; no label depends on it."


@dataclass(frozen=True)
class Kind:
    """One kind of stored file."""

    pattern: str
    """Where such files lie in a state, as a glob."""
    read: Callable[[Path], object] | None
    """Raises if a file makes no sense. It is the only test for one that was stored without a checksum.

    None for the labels and the database, which are held against each other.
    """
    remedy: str
    is_peoples_work: bool = False
    """Whether no round can make it again. While such a file is damaged, nothing is backed up."""
    is_never_changed: bool = False
    """Whether two copies that differ mean damage, rather than a newer and an older one."""
    is_needed_only_of_newest_round: bool = False
    is_backed_up: bool = True

    def paths(self, state: Path) -> list[Path]:
        """List the files of this kind, and those of which only a checksum is left."""
        with_checksum = {path.with_suffix("") for path in state.glob(self.pattern + CHECKSUM)}
        return sorted(with_checksum.union(state.glob(self.pattern)))


def _read_json(path: Path) -> object:
    return json.loads(path.read_bytes())


def _read_accounts(path: Path) -> object:
    return Accounts(path.parent).all()


def _read_round(path: Path) -> object:
    return Round.model_validate_json(path.read_bytes())


def _read_weights(path: Path) -> None:
    with safe_open(path, framework="numpy") as file:
        json.loads(file.metadata()["nextslice"])
        if not all(np.isfinite(file.get_tensor(name)).all() for name in file.keys()):  # noqa: SIM118
            raise ValueError("some of its weights are not finite")


def _read_keys(path: Path) -> None:
    if not all(re.fullmatch("[0-9a-f]{32}", key) for key in path.read_text(encoding="ascii").split()):
        raise ValueError("it is no list of images")


def _read_maps(path: Path) -> object:
    return np.load(path, mmap_mode="r")


CLASSES = Kind("classes/[0-9]*.json", read_class_event, RESTORE, is_peoples_work=True, is_never_changed=True)
MASKS = Kind("labels/*/[0-9]*.nii.gz", None, RESTORE, is_peoples_work=True)
SIDECARS = Kind("labels/*/[0-9]*.json", None, RESTORE, is_peoples_work=True, is_never_changed=True)
ACCOUNTS = Kind(
    "accounts.json",
    _read_accounts,
    f"{RESTORE} To go back to no accounts, delete it and its {CHECKSUM} file.",
    is_peoples_work=True,
)
LOGOUTS = Kind("logouts.json", _read_json, DELETE_FILE, is_peoples_work=True)
MODELS = Kind("rounds/*/[!.]*.safetensors", _read_weights, DELETE_FOLDER, is_needed_only_of_newest_round=True)
ROUNDS = Kind("rounds/*/round.json", _read_round, DELETE_FOLDER)
DATABASE = Kind(FILE_NAME, None, REBUILD, is_peoples_work=True)

KINDS = (
    CLASSES,
    MASKS,
    SIDECARS,
    ACCOUNTS,
    LOGOUTS,
    Kind("deal/*/[!.]*.safetensors", _read_weights, DELETE_FOLDER),
    Kind("deal/*/[!.]*.npy", _read_maps, DELETE_FOLDER),
    Kind("deal/*/[!.]*.json", _read_json, DELETE_FOLDER),
    MODELS,
    Kind("rounds/*/scores.npz", Scores.load, DELETE_FILE, is_needed_only_of_newest_round=True),
    Kind("rounds/*/[!.]*.txt", _read_keys, DELETE_FOLDER, is_needed_only_of_newest_round=True),
    ROUNDS,
    Kind(SOURCES, _read_json, f"Delete it and its {CHECKSUM} file.", is_backed_up=False),
    DATABASE,
)
"""A file refers only to kinds above its own. So a copy that is made in this order is whole wherever it stops."""

PASSING_FOLDERS = ("cache", "pacs", "transfer", "unsent", REPLACED, ".rebuild-")
"""How the folders begin whose files are made again, or are kept only for a person to look at."""
PASSING_FILES = ("*.lock", f"{PARTIAL}*", f"{FILE_NAME}-wal", f"{FILE_NAME}-shm", MARKER)


def stored_files(state: Path) -> dict[Path, Kind]:
    """List a state's files in the order of `KINDS`. A server may be adding to them."""
    # Listed from the last kind to the first, so that whatever a listed file refers to is listed too.
    listed = [(kind, kind.paths(state)) for kind in reversed(KINDS)]
    return {path: kind for kind, paths in reversed(listed) for path in paths}


def needed(files: dict[Path, Kind]) -> dict[Path, Kind]:
    """Leave out what a copy of a state can do without, such as the models of all rounds but the newest."""
    newest = max((path.parent for path, kind in files.items() if kind is ROUNDS), default=None)
    return {
        path: kind
        for path, kind in files.items()
        if kind.is_backed_up and (path.parent == newest or not kind.is_needed_only_of_newest_round)
    }


def unknown_files(state: Path) -> list[Path]:
    """List the files that this table does not account for. They are neither checked nor backed up."""
    files = [path for path in state.rglob("*") if path.is_file()]
    known = stored_files(state)
    return [
        path
        for path in files
        if path.with_name(path.name.removesuffix(CHECKSUM)) not in known
        and not path.relative_to(state).parts[0].startswith(PASSING_FOLDERS)
        and not any(path.match(pattern) for pattern in PASSING_FILES)
    ]
