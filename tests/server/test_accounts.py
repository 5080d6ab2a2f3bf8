"""The `account` command, and accounts that an earlier release stored."""

import io
import shutil

import pytest

from nextslice.cli import main
from nextslice.dataset.state.accounts import Accounts
from nextslice.server.auth.logins import Logins
from tests.servers import CHECKOUT


class Terminal(io.StringIO):
    def isatty(self):
        return True


def add(bench, *words):
    main(["account", "add", str(bench.images), *words])


def test_an_existing_account_keeps_its_password_until_the_user_agrees(bench, monkeypatch):
    add(bench.add("a"), "ann")
    accounts = Accounts(bench.images / "nextslice")
    before = accounts.all()
    with pytest.raises(SystemExit, match=r"ann has an account already.* --yes"):
        add(bench, "Ann")
    monkeypatch.setattr("sys.stdin", Terminal("n\ny\n"))
    with pytest.raises(SystemExit):
        add(bench, "ann")
    assert accounts.all() == before
    add(bench, "ann")
    assert accounts.all()["ann"] != before["ann"]


def test_only_the_first_account_is_an_admin_by_default(bench, capsys):
    for name in ("ann", "bob"):
        add(bench.add("a"), name)
    add(bench, "ann", "--yes")
    roles = {name: account.role for name, account in Accounts(bench.images / "nextslice").all().items()}
    assert roles == {"ann": "admin", "bob": "annotator"}
    assert "as annotator" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["a\r=1+1", "a\nb", "a\x00", "a\u202eb", "a\ud800"])
def test_an_accounts_name_has_no_control_character(bench, name):
    with pytest.raises(SystemExit, match="cannot name an account"):
        add(bench.add("a"), name)


def test_a_folder_that_is_no_study_is_said_first(bench, capsys):
    with pytest.raises(SystemExit, match="holds no images"):
        add(bench, "ann")
    assert not any(bench.images.iterdir())
    add(bench.add("a"), "ann")
    assert "There is no study in" in capsys.readouterr().err
    add(bench, "bob")
    assert not capsys.readouterr().err


def test_an_account_from_0_2_0_logs_in(tmp_path):
    shutil.unpack_archive(CHECKOUT / "tests/labels/released/0.2.0.zip", tmp_path)
    logins = Logins(tmp_path / "state")
    assert logins.user(logins.log_in("ann", "a long password", peer="")).name == "ann"
