"""`./run`, with programs in the place of uv and of NVIDIA's driver that only note what they are asked."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch

from nextslice import torch_builds
from nextslice.cli.installed import MONAI_LABEL
from nextslice.errors import UserError
from nextslice.model.networks import devices
from tests import needs

CHECKOUT = Path(__file__).parents[1]
V100 = "Tesla V100-SXM2-32GB, 7.0, 580.65.06"
UV = f"""#!/bin/sh
echo "$*" >> "$CALLS"
case "$*" in
    run*) shift 5; exec "{sys.executable}" "$@" ;;
    venv*) mkdir -p .venv/bin; ln -s "{sys.executable}" .venv/bin/python ;;
    *" uv") cp "$0" .venv/bin/uv ;;
    *"${{FAILS:-never}}"*) exit 1 ;;
    *)  build=$(echo "$*" | sed -n 's/.*--torch-backend /+/p')
        rm -rf .venv/lib; mkdir -p ".venv/lib/python3/site-packages/torch-2.14.1$build.dist-info" ;;
esac
"""


@pytest.fixture
def programs(tmp_path, monkeypatch):
    def add(name, script):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)

    (folder := tmp_path / "programs").mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.defpath}")
    add("nvidia-smi", "#!/bin/sh\nexit 9\n")
    return add


@pytest.fixture
def cards(programs):
    return lambda listing: programs("nvidia-smi", f"#!/bin/sh\necho '{listing}'\n")


@pytest.fixture
def run(tmp_path, programs, monkeypatch):
    """Runs a copy's launcher, and returns the finished process with the options of each install that it asked for."""
    root = tmp_path / "my checkout"
    files = ["run", "pyproject.toml", "requirements.txt", "requirements.lock", "packaging/launcher.py"]
    for name in [*files, "lib/nextslice/__init__.py", "lib/nextslice/torch_builds.py"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, root / name)
    programs("uv", UV)
    for name in ("NEXTSLICE_TORCH", "PYTHON"):
        monkeypatch.delenv(name, raising=False)

    def run(*words, **variables):
        (calls := tmp_path / "calls").write_text("")
        environment = os.environ | variables | {"CALLS": str(calls)}
        done = subprocess.run([root / "run", *words], env=environment, capture_output=True, text=True, cwd=tmp_path)
        done.installs = re.findall(r"requirements\.txt ?(.*)", calls.read_text())
        return done

    run.root = root
    return run


def test_a_command_gets_its_words_its_folder_and_its_exit_code_and_is_set_up_once(run, tmp_path):
    script = 'echo "$PWD|$VIRTUAL_ENV|$1|$2"; exit 7'
    first = run("sh", "-c", script, "sh", "two words", "--torch")
    assert (first.returncode, first.stdout) == (7, f"{tmp_path}|{run.root / '.venv'}|two words|--torch\n")
    assert first.installs == ["--torch-backend cpu"]
    assert run("true").installs == []
    assert run("no-such-command").returncode == 127


def test_test_tools_come_when_first_called_and_a_changed_lock_is_installed(run, programs):
    programs("pytest", "#!/bin/sh\n")
    run("true")
    assert run("pytest").installs == ["--editable .[dev] --torch-backend cpu"]
    assert run("pytest").installs == []
    (run.root / "requirements.lock").write_text("uv==1\n")
    assert run("true").installs == ["--torch-backend cpu"]


def test_an_old_card_gets_its_build_and_keeps_it_on_a_machine_without_the_card(run, cards):
    cards(V100)
    assert run("true").installs == ["--torch-backend cu126"]
    cards("")
    (run.root / "requirements.lock").write_text("uv==1\n")
    assert run("true").installs == ["--torch-backend cu126"]


def test_an_environment_of_an_earlier_release_keeps_its_build_and_fetches_nothing_anew(run):
    assert run("true", NEXTSLICE_TORCH="general").installs == [""]
    for name in ("installed", torch_builds.NOTE):
        (run.root / ".venv" / name).unlink()
    assert run("true").installs == [""]


def test_an_index_out_of_reach_leads_to_the_general_build_unless_a_build_was_asked_for(run):
    assert run("true", FAILS="--torch-backend").installs == ["--torch-backend cpu", ""]
    assert run("true", NEXTSLICE_TORCH="general").installs == []
    refused = run("--torch", "cu126", "echo", "ran", FAILS="--torch-backend")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert run("--torch", "cu126").installs == ["--reinstall --torch-backend cu126"]
    assert run("true").installs == []


@pytest.mark.parametrize(
    ("listing", "on_linux", "on_windows", "obstacle"),
    [
        ("NVIDIA H100 80GB HBM3, 9.0, 580.95.05", "general", "cu130", None),
        ("NVIDIA GeForce RTX 5090, 12.0, 581.29", "general", "cu130", None),
        ("Tesla T4, 7.5, 535.183.01", "cu126", "cu126", None),
        (V100, "cu126", "cu126", None),
        ("NVIDIA GeForce GTX 1080, 6.1, 580.95.05", "cu126", "cu126", None),
        ("Quadro P400, 6.1, 580.1\nNVIDIA RTX A6000, 8.6, 580.1", "general", "cu130", None),
        ("NVIDIA GeForce RTX 5090, 12.0, 570.86", "cpu", "general", "driver 580 or later, and has 570"),
        ("NVIDIA A100, 8.0, 515.65", "cpu", "general", "driver 525 or later, and has 515"),
        ("Tesla K80, 3.7, 525.1", "cpu", "general", "no build for the Tesla K80"),
        ("NVIDIA-SMI has failed", "cpu", "general", None),
    ],
)
def test_each_card_has_its_build_or_a_reason(cards, listing, on_linux, on_windows, obstacle):
    cards(listing)
    card = torch_builds.best_card()
    assert [torch_builds.build_for(card, system) for system in ("linux", "win32")] == [on_linux, on_windows]
    assert obstacle in card.obstacle if obstacle else not (card and card.obstacle)


def test_the_builds_are_those_that_pytorch_says_it_has():
    for build in torch_builds.CUDA_BUILDS:
        capabilities = torch.cuda.PYTORCH_RELEASES_CODE_CC[f"{build.name[2:-1]}.{build.name[-1]}"]["x86_64"]
        assert build.capabilities == range(min(capabilities), max(capabilities) + 10)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU that works")
def test_a_server_that_cannot_use_the_card_gives_the_command_that_mends_that(cards, caplog, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    cards(V100)
    assert devices.choose_device("auto") == devices.CPU
    assert re.search(r"V100.* uv pip install .* --torch-backend cu126 .* torch==\d[\d.]+ ", caplog.text)
    (tmp_path / torch_builds.NOTE).touch()
    with pytest.raises(UserError, match=r"run: \./run --torch cu126$"):
        devices.choose_device("cuda")


def test_the_lock_names_no_host_and_holds_nothing_that_differs_between_builds_of_pytorch():
    lock = (CHECKOUT / "requirements.lock").read_text()
    assert not re.search(r"://|(?m:^cuda-(toolkit|bindings)=)", lock)
    for name in ("requirements.txt", "requirements.lock", "docs/install.md"):
        assert MONAI_LABEL in (CHECKOUT / name).read_text()
    [unburdened] = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["uv"]["dependency-metadata"]
    assert "{name}=={version}".format(**unburdened) == MONAI_LABEL


def test_systemd_accepts_the_unit():
    verify = [needs.program("systemd-analyze"), "verify", CHECKOUT / "packaging/nextslice.service"]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert done.returncode == 0
    assert "nextslice.service" not in done.stdout + done.stderr  # it only warns of a setting that it does not know
