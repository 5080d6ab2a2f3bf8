"""Where a state is kept, who may read it, and what happens when a folder goes."""

import os
import shutil
import stat
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from nextslice.dataset.state import mounts
from nextslice.dataset.state.accounts import Accounts
from nextslice.durable import write_text
from nextslice.errors import UnavailableError, UserError
from tests.dicom_files import write_series
from tests.helpers import AFFINE, Bench, drawn, eventually, noise


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def mount(monkeypatch, table, device="none"):
    listed = [
        SimpleNamespace(mountpoint=str(point), fstype=kind, opts="rw", device="none" if point == "/" else device)
        for point, kind in table.items()
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)


def test_a_state_that_has_gone_keeps_its_logins_and_is_never_made_again(bench):
    bench.add("a").open()
    (accounts := Accounts(bench.state)).set("ann", "a long password")
    assert accounts.are_required
    away = bench.state.rename(bench.folder / "away")
    with pytest.raises(UnavailableError, match=f"{bench.state} has been moved"):
        write_text(bench.state / "rounds/0001/round.json", "{}")
    assert not bench.state.exists()
    assert (accounts.are_required, list(accounts.all())) == (True, ["ann"])

    shutil.copytree(away, bench.state)
    with pytest.raises(UnavailableError, match="was replaced"):
        bench.store.scan()


def test_images_that_are_mounted_again_are_recognised_by_their_names(bench):
    bench.add("a").open()
    away = bench.images.rename(bench.folder / "away")
    bench.images.mkdir()
    (bench.images / "NOT_MOUNTED").touch()
    with pytest.raises(UnavailableError, match=f"{bench.images} has been moved"):
        bench.store.scan()
    assert len(bench.store.dataset.cases) == 1
    shutil.copytree(away, bench.images, dirs_exist_ok=True)
    bench.store.scan()
    assert bench.store.find("a").on_disk().read()


def test_a_round_that_failed_for_a_missing_folder_runs_when_it_is_back(bench):
    bench.add("a").open(strategy="random", batch_size=1, steps=2, width=4, threads=1).submit("a", drawn(1))
    away = bench.images.rename(bench.folder / "away")
    bench.study.start()
    eventually(lambda: bench.study.dashboard.status().error)
    away.rename(bench.images)
    eventually(lambda: (status := bench.study.dashboard.status()).round == 1 and not status.error)


@pytest.mark.parametrize("kind", ["nifti", "dicom"])
def test_a_read_only_folder_finds_its_study_by_another_path(bench, monkeypatch, kind):
    def serve(folder):
        folder.chmod(0o555)
        bench.images = folder
        return bench.open(state_dir=None).store.folder

    monkeypatch.setenv("XDG_DATA_HOME", str(bench.folder / "home"))
    name = "1.5"
    bench.add(name) if kind == "nifti" else write_series(bench.images, noise(0), AFFINE, uid=name)
    state = serve(bench.images)
    bench.submit(name, drawn(1))
    assert serve(bench.images.rename(bench.folder / "mounted")) == state

    (state / "sources.json").unlink()  # as release 0.2.0 left it
    original = bench.images.rename(bench.folder / "mounted again")
    assert serve(original) == state

    copy = shutil.copytree(original, bench.folder / "copy")
    other = serve(copy)
    assert other != state
    bench.close()
    shutil.rmtree(other)
    original.rename(bench.folder / "old disk")
    assert serve(copy) == state
    assert np.array_equal(bench.final(name), drawn(1))


def test_other_images_with_the_same_names_get_a_state_of_their_own(bench, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(bench.folder / "home"))
    bench.add("a").images.chmod(0o555)
    first = bench.open(state_dir=None).store.folder
    bench.close()
    bench.images = bench.images.rename(bench.folder / "other")
    bench.images.chmod(0o755)
    bench.add("a", shape=(8, 8, 4)).images.chmod(0o555)
    assert bench.open(state_dir=None).store.folder != first

    bench.close()
    shutil.copytree(bench.store.folder, first.with_name("twin"))
    bench.images = bench.images.rename(bench.folder / "third")
    with pytest.raises(UserError, match="several states"):
        bench.open(state_dir=None)


@pytest.mark.parametrize(
    ("table", "risk"),
    [
        ({"/": "overlay"}, "container's own layer"),
        ({"/": "overlay", "/data": "ext4"}, None),
        ({"/": "ext4", "/data": "tmpfs"}, "held in memory"),
        ({"/": "ext4", "/data": "nfs4"}, "network share"),
        ({"/": "ext4", "/dat": "tmpfs"}, None),
    ],
)
def test_a_place_that_may_not_last_is_recognised(monkeypatch, table, risk):
    mount(monkeypatch, table)
    monkeypatch.setattr(mounts, "CONTAINER_MARKERS", ())
    found = mounts.risk_of_loss(Path("/data/state"))
    assert risk in found if risk else found is None


@pytest.fixture
def home(bench, monkeypatch):
    """The user's data directory. Where temporary files go is put back after the test."""
    monkeypatch.setenv("XDG_DATA_HOME", str(bench.folder / "home"))
    monkeypatch.setenv("TMPDIR", tempfile.gettempdir())
    monkeypatch.setattr(tempfile, "tempdir", tempfile.gettempdir())
    bench.add("a")
    return bench.folder / "home"


@pytest.mark.parametrize("kind", ["fuse.gocryptfs", "fuse.cryfs", "fuse.encfs", "ecryptfs"])
def test_the_state_of_encrypted_images_stays_with_them(bench, home, monkeypatch, kind):
    mount(monkeypatch, {"/": "ext4", bench.images: kind})
    assert bench.open(state_dir=None).study.folder == bench.images / "nextslice"
    assert Path(tempfile.gettempdir()).is_relative_to(bench.images / "nextslice")
    assert not home.exists()


@pytest.mark.parametrize("kind", ["beegfs", "wekafs", "afs", "nfs4", "fuse.sshfs", "virtiofs"])
def test_the_database_is_never_put_on_a_share(bench, home, monkeypatch, kind):
    mount(monkeypatch, {"/": "ext4", bench.images: kind})
    assert bench.open(state_dir=None).study.folder.is_relative_to(home)
    mount(monkeypatch, {"/": "ext4", bench.images: kind, home: kind})
    with pytest.raises(UserError, match=r"network share.*state_dir.*First move"):
        bench.open(state_dir=None)


@pytest.mark.parametrize("place", ["unknown", "read-only vault", "vault on a share", "linked vault", "read-only LUKS"])
def test_where_no_place_is_known_to_be_safe_the_user_chooses(bench, home, monkeypatch, place):
    if place == "unknown":
        mount(monkeypatch, {"/": "ext4", bench.images: "fuse.newfs"})
    elif place == "linked vault":
        (vault := bench.folder / "vault").mkdir()
        (bench.images / "more").symlink_to(vault)
        mount(monkeypatch, {"/": "ext4", vault: "fuse.gocryptfs"})
    elif place == "vault on a share":
        mount(monkeypatch, {"/": "ext4", "/share": "nfs", bench.images: "fuse.cryfs"}, "cryfs@/share/vault")
    elif place == "read-only vault":
        mount(monkeypatch, {"/": "ext4", bench.images: "fuse.gocryptfs"})
    else:
        mount(monkeypatch, {"/": "ext4", bench.images: "ext4"}, "/dev/dm-77")
        write_text(bench.folder / "block/dm-77/dm/uuid", "CRYPT-LUKS2-0123")
        monkeypatch.setattr(mounts, "BLOCK_DEVICES", bench.folder / "block")
    if place.startswith("read-only"):
        bench.images.chmod(0o555)
    with pytest.raises(UserError, match=r"encrypted.*--conf state_dir"):
        bench.open(state_dir=None)
    assert not home.exists()
    assert not (bench.images / "nextslice").exists()
    assert bench.open().study.folder == bench.state


def test_a_temporary_state_is_said_at_the_start(bench, caplog):
    bench.add("a").open()
    assert f"Labels are not safe: {bench.state} is" in caplog.text


@pytest.fixture
def public():
    """A study that every user can reach, which none below pytest's own folder is."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield (bench := Bench(Path(folder)).add("a", "b"))
        bench.close()
    os.umask(umask)


@pytest.mark.parametrize(
    ("path", "given", "expected"),
    [("a.nii.gz", 0o644, 0o755), ("b.nii.gz", 0o600, 0o700), ("b.nii.gz", 0o640, 0o750), (".", 0o700, 0o700)],
)
def test_the_state_is_as_private_as_the_images(public, path, given, expected):
    assert mode(public.open().state) == 0o755
    (public.images / path).chmod(given)
    assert mode(public.open().state) == expected


def test_a_private_image_that_arrives_later_closes_the_state_but_not_other_peoples_files(public):
    public.state.mkdir()
    (public.state / "notes.txt").touch()
    public.open().add("c")
    (public.images / "c.nii.gz").chmod(0o600)
    public.store.scan()
    public.submit("c", drawn(1))
    assert mode(public.state) == 0o755
    assert [path.name for path in public.state.iterdir() if mode(path) & 0o077] == ["notes.txt"]


def test_a_command_without_a_state_unpacks_encrypted_images_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "storage_of", lambda path: "encrypted" if path.name == "vault" else "local")
    monkeypatch.setattr(mounts, "IN_MEMORY", tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", plain := tempfile.gettempdir())
    monkeypatch.setenv("TMPDIR", plain)
    mounts.keep_copies_off_plain_disks(tmp_path / "open")
    assert tempfile.gettempdir() == plain
    mounts.keep_copies_off_plain_disks(tmp_path / "vault")
    assert tempfile.gettempdir() == str(tmp_path)
