"""Where a study's state lives, and that only one server uses it."""

import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import psutil
from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_data_path

from nextslice.errors import UserError
from nextslice.images.pacs import Pacs, is_address
from nextslice.storage.database import FILE_NAME

LOCK_NAME = "nextslice.lock"
NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afp", "9p", "ceph", "lustre", "gpfs", "fuse.", "webdav", "davfs")


@dataclass(frozen=True)
class StudyPaths:
    name: str
    images: Path
    """For a PACS, the folder that its series are copied to."""
    state: Path
    pacs: Pacs | None = None

    @classmethod
    def of(cls, studies: str | Path, state_dir: Path | None) -> Self:
        if is_address(studies):
            pacs = Pacs(str(studies))
            name, digest = urlsplit(pacs.url).hostname or "pacs", hashlib.sha256(pacs.url.encode()).hexdigest()[:12]
            state = (state_dir or user_data_path("nextslice") / f"pacs-{digest}").resolve()
            return cls(name, state / "pacs" / "images", state, pacs)
        images = Path(studies).resolve()
        if not images.is_dir():
            raise UserError(f"{images} is not a folder of images.")
        state = (state_dir or default_state_folder(images)).resolve()
        if images.is_relative_to(state):
            raise UserError(f"state_dir {state} holds the images. Give the state a folder of its own.")
        return cls(images.name, images, state)


def is_state_folder(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in (FILE_NAME, LOCK_NAME))  # Path.exists may raise


def default_state_folder(studies: Path) -> Path:
    """Beside the images, unless SQLite is not safe there. A state that exists always wins."""
    beside = studies / "nextslice"
    digest = hashlib.sha256(os.fsencode(studies)).hexdigest()[:12]
    apart = user_data_path("nextslice") / f"{studies.name}-{digest}"
    for folder in (beside, apart):
        if is_state_folder(folder):
            return folder
    # The mode counts too, because root may write to a folder that its owner marked read-only.
    writable = os.access(studies, os.W_OK) and studies.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    return beside if writable and not _on_network(studies) else apart


def claim(folder: Path, *, private: bool = False) -> BaseFileLock:
    """Take the folder's lock. The system releases it when the process ends, however it ends.

    With `private`, a new folder is for this user alone.
    """
    lock = FileLock(folder / LOCK_NAME, thread_local=False)
    try:
        folder.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another server is using {folder}. Stop it, or choose another state_dir.") from None
    except OSError as error:
        raise UserError(f"The state cannot be kept in {folder}: {error.strerror}. Choose another state_dir.") from None
    return lock


def _on_network(folder: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    if not mounts:
        return folder.drive.startswith("\\\\")
    mount = max(mounts, key=lambda mount: len(mount.mountpoint))
    return mount.fstype.startswith(NETWORK_FILE_SYSTEMS) or "remote" in mount.opts.split(",")
