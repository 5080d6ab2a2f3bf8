"""What kind of storage a folder is on, and whether a study's state is safe there."""

import tempfile
from pathlib import Path
from typing import Any

import psutil

NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afp", "9p", "ceph", "lustre", "gpfs", "fuse.", "webdav", "davfs")
CONTAINER_MARKERS = (Path("/.dockerenv"), Path("/run/.containerenv"))
TEMPORARY_FOLDERS = (Path("/tmp"), Path("/var/tmp"))


def is_on_network(folder: Path) -> bool:
    """Return whether a folder is on a network share."""
    if (mount := _mount_of(folder)) is None:
        return folder.drive.startswith("\\\\")
    return mount.fstype.startswith(NETWORK_FILE_SYSTEMS) or "remote" in mount.opts.split(",")


def risk_of_loss(folder: Path) -> str | None:
    """Return why files in a folder may not last, as the end of a sentence, or None if no risk is known."""
    mount = _mount_of(folder)
    if mount and mount.fstype in ("tmpfs", "ramfs"):
        return "is held in memory, and is lost when the machine or container stops"
    if any(folder.is_relative_to(path.resolve()) for path in (Path(tempfile.gettempdir()), *TEMPORARY_FOLDERS)):
        return "is in a temporary folder, which the system may empty"
    if mount and mount.mountpoint == "/" and (mount.fstype == "overlay" or any(map(Path.exists, CONTAINER_MARKERS))):
        return "is in the container's own layer, and is deleted with the container"
    if is_on_network(folder):
        return "is on a network share, where SQLite can corrupt its database"
    return None


def _mount_of(folder: Path) -> Any:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    # Of several mounts on one point, the last hides the others.
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
