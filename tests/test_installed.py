"""The command, installed outside the checkout. Dependencies are this environment's, to stay offline."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nextslice.benchmark.local_server import LocalServer, free_port
from nextslice.cli import main
from nextslice.cli.demo.phantoms import write_phantoms
from tests import needs

CHECKOUT = Path(__file__).parents[1]


def pip(*words):
    subprocess.run([sys.executable, "-m", "pip", *words, "-q", "--no-deps", "--no-build-isolation"], check=True)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(requirement):
        pip("install", "--target", tmp_path / "site", requirement)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
        monkeypatch.chdir(tmp_path)
        where = subprocess.check_output(
            [sys.executable, "-c", "import nextslice; print(nextslice.__file__)"], text=True
        )
        assert where.startswith(str(tmp_path))
        return tmp_path / "site" / "bin" / "nextslice"

    return install


def test_the_demo_runs_from_a_wheel_and_dice_rises(install, tmp_path):
    pip("wheel", "--wheel-dir", tmp_path, CHECKOUT)
    output = subprocess.check_output(
        [install(next(tmp_path.glob("*.whl"))), "demo", "--rounds", "3", "--port", str(free_port())],
        text=True,
        timeout=600,
    )
    dice = [float(value) for value in re.findall(r"Dice (\S+)", output)]
    assert len(dice) == 3
    assert dice[0] < dice[-1] > 0.75
    assert re.search(r"http://127\.0\.0\.1:\d+/nextslice/", output)


def test_serve_runs_from_a_git_url_and_keeps_its_state_beside_the_images(install, tmp_path):
    if not (CHECKOUT / ".git").exists():
        needs.missing("a git checkout")
    install(f"git+{CHECKOUT.as_uri()}")
    write_phantoms(tmp_path / "my scans", 2)
    with LocalServer(tmp_path / "my scans", {}, log=tmp_path / "log") as server:
        assert server.client.next_sample().volume.startswith("images/phantom")
        assert "Confirmed slices" in server.client.call("GET", "/nextslice/").text
        assert server.client.call("GET", "/nextslice/status").json()["classes"] == ["foreground"]
        for path in ("dashboard/main.js", "plotly.min.js"):
            assert server.client.call("GET", f"/nextslice/static/{path}").content
    log = (tmp_path / "log").read_text()
    assert f"kept in {tmp_path / 'my scans' / 'nextslice'}" in log
    assert "look like masks, and are left alone: labels." in log


def test_a_mistyped_folder_is_refused_not_created(tmp_path):
    with pytest.raises(SystemExit, match="is not a folder"):
        main(["serve", str(tmp_path / "typo")])
    assert os.listdir(tmp_path) == []
