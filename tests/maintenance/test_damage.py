"""Every kind of stored file, damaged in every way, in a state and in its backup."""

import re
import shutil
from pathlib import Path

import pytest

from nextslice.dataset.state.accounts import Accounts
from nextslice.dataset.state.database import FILE_NAME
from nextslice.durable import CHECKSUM, checksum_path, store_text
from nextslice.errors import UserError
from nextslice.offline.maintenance import kinds
from nextslice.offline.maintenance.backup import back_up
from nextslice.offline.maintenance.check import check
from nextslice.offline.maintenance.rebuild import rebuild
from nextslice.offline.maintenance.restore import restore
from nextslice.server.auth.logouts import Logouts
from tests.helpers import drawn
from tests.maintenance.states import assert_accounted_for

TESTS = Path(__file__).parents[1]
BACKED_UP = [kind for kind in kinds.KINDS if kind.is_backed_up]


def truncated(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flipped(path):
    """Change one bit, where the file can still be read afterwards."""
    content = bytearray(path.read_bytes())
    if path.name == FILE_NAME:
        at = content.index(b'"time":"2') + 11
    elif path.suffix in (".json", ".txt"):
        at = (re.search(rb'"(time|finished)": ?"\d\d\d(\d)', content) or re.search(rb"(\d)(\d)", content)).start(2)
    else:
        at = -6
    content[at] ^= 1
    path.write_bytes(content)


def missing(path):
    path.unlink()


def contents(folder):
    """The stored files and their checksums. A database is told by `check`, as each copy has other bytes."""
    paths = [path for path, kind in kinds.stored_files(folder).items() if kind is not kinds.DATABASE]
    paths += [checksum_path(path) for path in paths]
    return {path.relative_to(folder): path.read_bytes() for path in paths if path.exists()}


def copy_of(template, folder):
    """Return a state and its backup."""
    state = shutil.copytree(template, folder / "state", ignore=shutil.ignore_patterns(kinds.MARKER))
    backup = shutil.copytree(template, folder / "backup")
    (backup / kinds.MARKER).write_text(ascii(str(state)))
    return state, backup


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A state of an earlier release, so without checksums, with what DEAL adds to one."""
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(TESTS / "labels/released/0.3.0.zip", folder)
    shutil.unpack_archive(TESTS / "deal/released/0.2.0.zip", folder / "deal")
    state = folder / "state"
    shutil.move(folder / "deal/state/deal", state)
    shutil.move(folder / "deal/state/rounds/0001/decoders.safetensors", state / "rounds/0001")
    (state / "rounds/0001/empty.txt").write_text("\n".join(path.name for path in state.glob("labels/*")))
    (state / "logouts.json").write_text('{"a hash": 1800000000.0}')
    rebuild(state)
    shutil.rmtree(next(state.glob("replaced-*")))
    return state


@pytest.fixture(scope="module")
def whole(released):
    """The same with checksums, which a backup gives it."""
    assert back_up(released, released.with_name("whole")).problems == []
    return released.with_name("whole")


@pytest.mark.parametrize("damage", [truncated, flipped, missing])
@pytest.mark.parametrize("kind", BACKED_UP, ids=lambda kind: kind.pattern)
def test_damage_in_a_state_is_named_is_never_backed_up_and_is_mended(whole, tmp_path, kind, damage):
    state, backup = copy_of(whole, tmp_path)
    if kind is kinds.DATABASE:
        rebuild(state)  # as a server keeps it, with no checksum
    damage(path := kind.paths(state)[-1])
    [problem] = check(state).problems
    assert str(path) in problem

    if kind.is_peoples_work:
        with pytest.raises(UserError, match=re.escape(str(path))):
            back_up(state, backup)
    else:
        assert back_up(state, backup).problems == [problem]
    assert contents(backup) == contents(whole)

    restore(backup, state)
    assert contents(state) == contents(whole)
    assert check(state).problems == []


@pytest.mark.parametrize("damage", [truncated, flipped, missing])
@pytest.mark.parametrize("kind", BACKED_UP, ids=lambda kind: kind.pattern)
def test_a_damaged_backup_restores_nothing_and_the_next_backup_mends_it(whole, tmp_path, kind, damage):
    state, backup = copy_of(whole, tmp_path)
    damage(path := kind.paths(backup)[-1])
    with pytest.raises(UserError, match=f"(?s)nothing was restored.*{re.escape(str(path))}"):
        restore(backup, state)
    assert contents(state) == contents(whole)
    assert not list(state.glob("replaced-*"))

    assert back_up(state, backup).problems == []
    assert contents(backup) == contents(whole)


@pytest.mark.parametrize("kind", [kind for kind in BACKED_UP if kind.read], ids=lambda kind: kind.pattern)
def test_without_checksums_no_good_copy_is_lost(released, tmp_path, kind):
    state, backup = copy_of(released, tmp_path)
    flipped(path := kind.paths(backup)[-1])
    try:
        restore(backup, state)
    except UserError as error:  # a zip file has checksums of its own
        assert str(path) in str(error)  # noqa: PT017
    assert contents(state) == contents(released)

    shutil.copy(released / path.relative_to(backup), path)
    good = path.read_bytes()
    flipped(kind.paths(state)[-1])
    try:
        back_up(state, backup)
    except UserError as error:
        assert "nothing was backed up" in str(error)  # noqa: PT017
    assert good in [each.read_bytes() for each in backup.rglob(path.name)]

    kind.paths(state)[-1].write_bytes(good[: len(good) // 2 + 1])
    assert list(check(state).damaged) == [kind.paths(state)[-1]]


def test_a_backup_of_an_earlier_release_mends_a_sidecar_that_has_no_checksum(released, tmp_path):
    state, backup = copy_of(released, tmp_path)
    flipped(path := kinds.SIDECARS.paths(state)[0])
    assert list(check(state).damaged) == [path]
    assert restore(backup, state).versions == 1
    assert path.read_bytes() == (backup / path.relative_to(state)).read_bytes()


def test_a_rebuild_keeps_the_databases_copy_of_a_damaged_sidecar(whole, tmp_path):
    state, _ = copy_of(whole, tmp_path)
    flipped(kinds.SIDECARS.paths(state)[0])
    with pytest.raises(UserError, match="only good copy"):
        rebuild(state)


def test_a_damaged_checksum_is_named_and_mended(whole, tmp_path):
    state, backup = copy_of(whole, tmp_path)
    truncated(state / f"accounts.json{CHECKSUM}")
    assert f"accounts.json{CHECKSUM}" in check(state).problems[0]
    assert restore(backup, state).has_older_accounts
    assert contents(state) == contents(whole)


def test_a_damaged_model_does_not_keep_new_labels_from_the_backup(bench, whole):
    shutil.copytree(whole / "rounds", bench.state / "rounds")
    bench.add("a").open(labels="Liver,tumour")
    back_up(bench.state, bench.folder / "backup")
    flipped(bench.state / "rounds/0001/model.safetensors")
    bench.submit("a", drawn(1))
    result = back_up(bench.state, bench.folder / "backup")
    assert (result.versions, len(result.problems)) == (1, 1)
    assert check(bench.folder / "backup").problems == []


def test_a_state_holds_only_known_kinds_of_file_each_with_a_checksum(bench):
    bench.add("a").open().submit("a", drawn(1))
    Accounts(bench.state).set("ann", "a long password")
    Logouts(bench.state).add("a.token", expires=1)
    assert_accounted_for(bench.state)
    store_text(bench.state / "labels/notes.txt", "")
    assert bench.state / "labels/notes.txt" in kinds.unknown_files(bench.state)
