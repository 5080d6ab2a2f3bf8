"""Choose the folder for a study's state, and lock it so that only one server uses it."""

import logging
import os
import stat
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

    @classmethod
    def of(cls, studies: str | Path, state_dir: Path | None) -> Self:
        """Resolve what the user gave as `--studies` and `state_dir`. No folder is created."""
        if is_address(studies):
            pacs = Pacs(str(studies))
            state = (state_dir or _default_pacs_state(pacs)).resolve()
            return cls(urlsplit(pacs.url).hostname or "pacs", state / "pacs" / "images", state, pacs)
        images = Path(studies).resolve()
        if not images.is_dir():
            raise UserError(f"{images} is not a folder of images.")
        state = (state_dir or default_state_folder(images)).resolve()
        if images.is_relative_to(state):
            raise UserError(f"state_dir {state} holds the images. Give the state a folder of its own.")
        return cls(images.name, images, state)

    def prepare_state(self) -> BaseFileLock:
        """Create and lock the state folder for a server, make it private, and warn if it may not last."""
        lock = claim(self.state)
        try:
            if self.pacs:
                privacy.close_to(self.state)
            else:
                privacy.match_privacy(self.state, [self.images])
            lookup.remember(self.state, self.pacs or self.images)
        except BaseException:
            lock.release()
            raise
        if risk := mounts.risk_of_loss(self.state):
            logger.warning(
                "Labels are not safe: %s %s. Put --conf state_dir on a lasting local disk.", self.state, risk
            )
        return lock


def is_state_folder(folder: Path) -> bool:
    """Return whether a folder holds a study's state."""
    return any(os.path.exists(folder / name) for name in (FILE_NAME, LOCK_NAME))  # Path.exists may raise


def default_state_folder(studies: Path) -> Path:
    """Return the images' existing state, else a folder beside them, unless they are read-only or on a share."""
    beside, apart = studies / "nextslice", lookup.own_state(studies)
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
