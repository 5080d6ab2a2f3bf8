"""What kind of storage a folder is on, and whether a study's state is safe there.

New file systems keep appearing, and most are for clusters or the cloud. So one that is not listed here is never
taken for a local disk.
"""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import psutil

Storage = Literal["local", "encrypted", "network", "unknown"]

# fmt: off
LOCAL = {
    "apfs", "aufs", "bcachefs", "btrfs", "cdfs", "erofs", "exfat", "ext2", "ext3", "ext4", "f2fs", "fat", "fat32",
    "fuse-overlayfs", "fuseblk", "hfs", "hfsplus", "iso9660", "jfs", "msdos", "nilfs2", "ntfs", "ntfs3", "overlay",
    "ramfs", "refs", "reiserfs", "rootfs", "squashfs", "tmpfs", "udf", "ufs", "vfat", "xfs", "zfs",
}
ENCRYPTED = {"cryfs", "ecryptfs", "encfs", "fuse-nio-adapter", "gocryptfs", "securefs"}
"""`fuse-nio-adapter` is Cryptomator."""
NETWORK = (
    "9p", "afp", "afs", "auristor", "beegfs", "blobfuse", "ceph", "cifs", "davfs", "drvfs", "fakeowner", "fhgfs",
    "gcsfuse", "gfs2", "glusterfs", "gpfs", "grpcfuse", "juicefs", "lustre", "nfs", "ocfs2", "panfs", "prl_fs",
    "pvfs2", "s3fs", "smb", "sshfs", "vboxsf", "virtiofs", "vmhgfs", "webdav", "weka",
)
"""How their names begin. A folder that a virtual machine shares with its host counts too."""
# fmt: on
BLOCK_DEVICES = Path("/sys/class/block")
CONTAINER_MARKERS = (Path("/.dockerenv"), Path("/run/.containerenv"))
TEMPORARY_FOLDERS = (Path("/tmp"), Path("/var/tmp"))
IN_MEMORY = Path("/dev/shm")


def storage_of(folder: Path) -> Storage:
    """Return the kind of storage that a folder is on. The folder need not exist yet."""
    if mount := _mount_of(folder):
        return _storage(mount)
    return "network" if folder.drive.startswith("\\\\") else "local"


def file_system_of(folder: Path) -> str:
    """Return the system's own name for a folder's file system."""
    mount = _mount_of(folder)
    return mount.fstype if mount else "a share"


def is_on_network(folder: Path) -> bool:
    """Return whether a folder is on a network share, also if it is the decrypted view of a folder on one."""
    mount = _mount_of(folder)
    if mount and _storage(mount) == "encrypted":
        # The device is the folder of encrypted files, as in `/share/vault` or `cryfs@/share/vault`.
        return storage_of(Path(mount.device.rpartition("@")[2])) == "network"
    return storage_of(folder) == "network"


def encrypted_part(folder: Path) -> Path | None:
    """Return the folder if it is encrypted, or else an encrypted place that is mounted or linked inside it."""
    if storage_of(folder) == "encrypted":
        return folder
    mounts = psutil.disk_partitions(all=True)
    vaults = [Path(mount.mountpoint) for mount in mounts if _storage(mount) == "encrypted"]
    if not vaults:
        return None
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *files)):
            if (path in vaults or os.path.islink(path)) and storage_of(Path(os.path.realpath(path))) == "encrypted":
                return path
    return None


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


def _storage(mount: Any) -> Storage:
    name = mount.fstype.lower().removeprefix("fuse.")
    if name.startswith(NETWORK) or "remote" in mount.opts.split(","):
        return "network"
    if name in ENCRYPTED:
        return "encrypted"
    if name in LOCAL:
        return "encrypted" if _is_dm_crypt(mount.device) else "local"
    return "unknown"


def _is_dm_crypt(device: str) -> bool:
    """Whether a disk is one that LUKS or VeraCrypt has opened."""
    with suppress(OSError):
        return (BLOCK_DEVICES / Path(device).resolve().name / "dm" / "uuid").read_text().startswith("CRYPT-")
    return False


def _mount_of(folder: Path) -> Any:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    # Of several mounts on one point, the last hides the others.
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)


def keep_copies_off_plain_disks(images: Path) -> None:
    """For a command that has no state: if the images are encrypted, what is unpacked of them stays in memory."""
    is_exposed = storage_of(images) == "encrypted" and storage_of(Path(tempfile.gettempdir())) != "encrypted"
    if is_exposed and IN_MEMORY.is_dir():
        tempfile.tempdir = os.environ["TMPDIR"] = str(IN_MEMORY)
