"""Choose the folder for a study's state, and lock it so that only one server uses it."""

import logging
import os
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from filelock import BaseFileLock, FileLock, Timeout

from nextslice.dataset.state import lookup, mounts, privacy
from nextslice.dataset.state.database import FILE_NAME
from nextslice.errors import UserError
from nextslice.images.dicom.pacs import Pacs, is_address

logger = logging.getLogger(__name__)

LOCK_NAME = "nextslice.lock"


@dataclass(frozen=True)
class StudyPaths:
    """Where a study's images and state are."""

    name: str
    images: Path
    """For a PACS, the folder that its series are copied to."""
    state: Path
    pacs: Pacs | None = None
    is_chosen: bool = False
    """Whether the user named the state's folder."""

    @classmethod
    def of(cls, studies: str | Path, state_dir: Path | None) -> Self:
        """Resolve what the user gave as `--studies` and `state_dir`. No folder is created."""
        if is_address(studies):
            pacs = Pacs(str(studies))
            state = (state_dir or _default_pacs_state(pacs)).resolve()
            name = urlsplit(pacs.url).hostname or "pacs"
            return cls(name, state / "pacs" / "images", state, pacs, is_chosen=bool(state_dir))
        images = Path(studies).resolve()
        if not images.is_dir():
            raise UserError(f"{images} is not a folder of images.")
        state = (state_dir or default_state_folder(images)).resolve()
        if images.is_relative_to(state):
            raise UserError(f"state_dir {state} holds the images. Give the state a folder of its own.")
        return cls(images.name, images, state, is_chosen=bool(state_dir))

    def prepare_state(self) -> BaseFileLock:
        """Create and lock the state folder for a server, make it private, and warn if it may not last."""
        if not self.is_chosen:
            self._refuse_unsafe_default()
        lock = claim(self.state)
        try:
            if self.pacs:
                privacy.close_to(self.state)
            else:
                privacy.match_privacy(self.state, [self.images])
            lookup.remember(self.state, self.pacs or self.images)
            risk = mounts.risk_of_loss(self.state)
            self.keep_temporary_files_encrypted()
        except BaseException:
            lock.release()
            raise
        if risk:
            logger.warning(
                "Labels are not safe: %s %s. Put --conf state_dir on a lasting local disk.", self.state, risk
            )
        return lock

    def keep_temporary_files_encrypted(self) -> None:
        """Have this process and its children unpack archives and hold uploads inside an encrypted state."""
        is_encrypted = mounts.storage_of(self.state) == "encrypted"
        if is_encrypted and mounts.storage_of(Path(tempfile.gettempdir())) != "encrypted":
            folder = self.state / "cache" / "temporary"
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.tempdir = os.environ["TMPDIR"] = str(folder)

    def _refuse_unsafe_default(self) -> None:
        """Where the default place could leak the images or corrupt the database, only the user can choose."""
        if not (problem := self._problem_of_default()):
            return
        message = f"{problem} Name a folder on a local disk with --conf state_dir DIR."
        if is_state_folder(self.state):
            message += f" First move the study's state there from {self.state}, or name that to leave it where it is."
        raise UserError(message)

    def _problem_of_default(self) -> str | None:
        for folder in (self.images, self.state):
            if mounts.storage_of(folder) == "unknown":
                return (
                    f"{folder} is on {mounts.file_system_of(folder)}, which may be encrypted or on a network. "
                    "The state holds copies of the images, so if it is encrypted, choose a folder in it."
                )
        if mounts.is_on_network(self.state):
            return f"The state would be in {self.state}, on a network share, where SQLite can corrupt its database."
        if mounts.storage_of(self.state) != "encrypted" and (encrypted := mounts.encrypted_part(self.images)):
            return (
                f"{encrypted} is encrypted, and the state in {self.state} would hold copies of its images that "
                "are not. Choose an encrypted folder to keep them so."
            )
        return None


def is_state_folder(folder: Path) -> bool:
    """Return whether a folder holds a study's state."""
    return any(os.path.exists(folder / name) for name in (FILE_NAME, LOCK_NAME))  # Path.exists may raise


def default_state_folder(studies: Path) -> Path:
    """Return the images' existing state, else a folder beside them, unless they are read-only or on a share."""
    beside = studies / "nextslice"
    apart = lookup.own_state(studies)
    for folder in (beside, apart):
        if is_state_folder(folder):
            return folder
    # The mode counts too, because root may write to a folder that its owner marked read-only.
    writable = os.access(studies, os.W_OK) and studies.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    fits_beside = bool(writable) and not mounts.is_on_network(studies)
    return lookup.state_of_same_images(studies, is_writable=fits_beside) or (beside if fits_beside else apart)


def claim(folder: Path) -> BaseFileLock:
    """Take the folder's lock, creating the folder if need be. The system releases it when the process ends."""
    lock = FileLock(folder / LOCK_NAME, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another server is using {folder}. Stop it, or choose another state_dir.") from None
    except OSError as error:
        raise UserError(f"The state cannot be kept in {folder}: {error.strerror}. Choose another state_dir.") from None
    return lock


def _default_pacs_state(pacs: Pacs) -> Path:
    own = lookup.own_state(pacs)
    return own if own.is_dir() else lookup.shared_pacs_state(pacs) or own
