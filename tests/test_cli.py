"""How the command line is read. What each command does is tested beside the code that does it."""

import re
import subprocess
import sys

import pytest

from nextslice import __version__
from nextslice.cli import main, serve
from nextslice.methods import parse_settings
from nextslice.model.networks import hub, imagenet
from tests import needs


@pytest.mark.parametrize("words", ["--help", "serve --help", "weights -h", "benchmark -h", "account add --help"])
def test_help_loads_no_heavy_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "nextslice", *words.split()]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert run.stdout.startswith("Usage: nextslice")
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "nextslice.dataset"}


def test_serves_help_lists_every_setting(capsys):
    main(["serve", "--help"])
    listed = re.findall(r"^    (\w+) ", capsys.readouterr().out.partition("Settings, each")[2], re.MULTILINE)
    assert sorted(listed) == sorted(type(parse_settings({"recipe": "deal"})).model_fields.keys() - {"label_values"})


def test_fetched_weights_are_found_with_no_hub(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "EVERY", hub.EVERY[:1])
    needs.weights(hub.EVERY[0])
    main(["weights", str(tmp_path)])
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert imagenet.pretrained("convnext_atto.d2_in1k", parse_settings({"weights": tmp_path}).imagenet_weights)


def test_the_version_is_printed(capsys):
    main(["--version"])
    assert capsys.readouterr().out == f"nextslice {__version__}\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Missing command"),
        ("serve . --conf steps", "requires 2 arguments"),
        ("serve . --port 0", "--port"),
        ("export . --out o --format jpeg", "jpeg"),
        ("export . --to-pacs", "Missing option '--out'"),
        ("export . --to-pacs --out", "'--out' requires an argument"),
    ],
)
def test_a_malformed_command_line_exits_with_2(words, cause, capsys):
    with pytest.raises(SystemExit) as stop:
        main(words.split())
    assert stop.value.code == 2
    assert cause in capsys.readouterr().err


def test_every_conf_pair_is_read(tmp_path):
    with pytest.raises(SystemExit, match=r"(?s)^nextslice: .*batch_size"):
        main(["serve", "--conf", "steps", "5", "--conf", "batch_size", "-1", str(tmp_path), "--conf", "seed", "1"])


def test_tls_takes_two_files(tmp_path):
    with pytest.raises(SystemExit, match=r"^nextslice: --tls a\.pem b\.pem: No such file"):
        main(["serve", "--tls", "a.pem", "b.pem", str(tmp_path)])


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "workstation"])
def test_serving_beyond_this_machine_takes_tls_or_consent(host, tmp_path, monkeypatch):
    """No port is opened: the start ends where it would try one."""
    monkeypatch.setattr(serve, "_check_port", lambda host, port: sys.exit("would listen"))
    with pytest.raises(SystemExit, match=r"in the clear.*--tls.*--conf plain_http true"):
        main(["serve", str(tmp_path), "--host", host])
    with pytest.raises(SystemExit, match="would listen"):
        main(["serve", str(tmp_path), "--host", host, "--conf", "plain_http", "true"])
