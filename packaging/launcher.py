"""Run a command in the project's own environment, which is first set up if need be.

`run` and `run.cmd` start this with whatever Python they find. So it needs only the standard library of Python 3.8.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(os.path.realpath(__file__)).parents[1]
VENV = ROOT / ".venv"
PROGRAMS = "Scripts" if sys.platform == "win32" else "bin"
PYTHON = VENV / PROGRAMS / ("python.exe" if sys.platform == "win32" else "python")
UV = PYTHON.with_name(f"uv{PYTHON.suffix}")
LOCK = "requirements.lock"
TEST_TOOLS = ("pytest", "ruff", "mypy", "lint-imports")
GET_UV = "Install uv, and try again: https://docs.astral.sh/uv/getting-started/installation/"

sys.path.insert(0, str(ROOT / "lib"))
from nextslice import torch_builds  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser("run", description="Run a command in the project's own environment.")
    parser.add_argument(
        "--torch",
        default=os.environ.get("NEXTSLICE_TORCH"),
        metavar="BUILD",
        help="change to this build of PyTorch: general, cpu, cu126 or cu130 (default: the one for this machine's card)",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="such as: nextslice demo")
    arguments = parser.parse_args()
    needs_test_tools = bool(arguments.command) and arguments.command[0] in TEST_TOOLS
    try:
        set_up(arguments.torch, needs_test_tools)
    except subprocess.CalledProcessError:
        sys.exit("The environment could not be set up, for the reason above. Running this again goes on from here.")
    except KeyboardInterrupt:
        sys.exit(130)
    if arguments.command:
        run(arguments.command)


def set_up(asked_build: str | None, needs_test_tools: bool) -> None:
    """Bring the environment up to date. Each step is noted once it has succeeded, so an interrupted one is repeated."""
    if not (PYTHON.exists() and UV.exists()):
        print(f"Setting up {VENV}. This happens once, and takes a few minutes.", file=sys.stderr)
        create_environment()
    wanted = fingerprint()
    if asked_build and asked_build != noted(torch_builds.NOTE):
        note("installed", "")
        install(asked_build)
    elif noted("installed") != wanted:
        install_for_this_machine()
    note("installed", wanted)
    if needs_test_tools and noted("installed-dev") != wanted:
        print("Adding the test tools.", file=sys.stderr)
        install(noted(torch_builds.NOTE) or torch_builds.GENERAL, "--editable", ".[dev]")
        note("installed-dev", wanted)


def create_environment() -> None:
    """Make the environment on a Python that pyproject.toml allows, and put the tested version of uv in it."""
    with tempfile.TemporaryDirectory() as scratch:
        uv = shutil.which("uv") or borrowed_uv(Path(scratch))
        if not PYTHON.exists():
            choice = ["--python", os.environ["PYTHON"]] if os.environ.get("PYTHON") else []
            call(uv, "venv", "--quiet", *choice, VENV, UV_VENV_CLEAR="1")
        call(uv, "pip", "install", "--quiet", "--python", PYTHON, "--constraint", LOCK, "uv")


def borrowed_uv(folder: Path) -> Path:
    """Install uv into a folder with this Python's own means."""
    try:
        call(sys.executable, "-m", "venv", folder)
        call(folder / PROGRAMS / PYTHON.name, "-m", "pip", "install", "--quiet", "--constraint", LOCK, "uv")
    except subprocess.CalledProcessError:
        sys.exit(GET_UV)
    return folder / PROGRAMS / UV.name


def install_for_this_machine() -> None:
    """Keep the build that is there. On a cluster, the machine that updates the environment may lack the card."""
    if build := noted(torch_builds.NOTE) or installed_build():
        install(build)
        return
    card = torch_builds.best_card()
    if card and (obstacle := card.obstacle):
        print(f"nextslice will use the CPU, as {obstacle}.", file=sys.stderr)
    build = torch_builds.build_for(card)
    try:
        install(build)
    except subprocess.CalledProcessError:
        if build == torch_builds.GENERAL:
            raise
        print(f"PyTorch's {build} build could not be had, so the general one is installed.", file=sys.stderr)
        install(torch_builds.GENERAL)


def install(build: str, *options: str) -> None:
    if installed_build() not in (None, build):
        options += ("--reinstall",)  # builds share a version number, and their CUDA libraries share files
    if build != torch_builds.GENERAL:
        options += ("--torch-backend", build)
    call(UV, "pip", "install", "--python", PYTHON, "--requirements", "requirements.txt", *options)
    note(torch_builds.NOTE, build)


def installed_build() -> str | None:
    """Return the build of PyTorch in the environment. It ends the version, as in 2.14.1+cu126, unless it is PyPI's."""
    packages = "Lib/site-packages" if sys.platform == "win32" else "lib/*/site-packages"
    for folder in VENV.glob(f"{packages}/torch-*.dist-info"):
        return folder.stem.partition("+")[2] or torch_builds.GENERAL
    return None


def call(*words: str | Path, **variables: str) -> None:
    """Run a step of the set-up. The standard output is left to the user's command."""
    defaults = {"UV_SYSTEM_CERTS": "1", "UV_COMPILE_BYTECODE": "1"}
    environment = {**defaults, **os.environ, **variables}
    subprocess.run([str(word) for word in words], cwd=ROOT, env=environment, stdout=sys.stderr, check=True)


def fingerprint() -> str:
    """Return what changes when the environment must: the requirements, and the place that it points to."""
    contents = [(ROOT / name).read_bytes() for name in (LOCK, "requirements.txt", "pyproject.toml")]
    return hashlib.sha256(b"".join(contents) + bytes(ROOT)).hexdigest()


def noted(name: str) -> str:
    path = VENV / name
    return path.read_text(encoding="utf-8") if path.exists() else ""


def note(name: str, text: str) -> None:
    if noted(name) != text:  # whoever runs a command may have no right to write here
        (VENV / name).write_text(text, encoding="utf-8")


def run(command: list[str]) -> None:
    os.environ["VIRTUAL_ENV"] = str(VENV)
    os.environ["PATH"] = os.pathsep.join([str(VENV / PROGRAMS), *os.get_exec_path()])
    program = shutil.which(command[0])
    if program is None:
        print(f"run: there is no command {command[0]}. Try: nextslice --help", file=sys.stderr)
        sys.exit(127)
    if sys.platform == "win32":
        # A process cannot become another here. Ctrl+C reaches both, and is the command's to answer.
        signal.signal(signal.SIGINT, lambda number, frame: None)
        sys.exit(subprocess.call([program, *command[1:]]))
    else:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which the command would inherit
        os.execv(program, [program, *command[1:]])


if __name__ == "__main__":
    main()
