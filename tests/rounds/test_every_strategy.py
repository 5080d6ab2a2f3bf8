"""Every strategy on a real round's arrays, with the documented plug-in installed."""

import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import save_file

from nextslice.benchmark.local_server import LocalServer
from nextslice.cli.demo.phantoms import write_phantoms
from nextslice.dataset.settings import Settings
from nextslice.model.networks import imagenet
from nextslice.model.quick.encoder import ENCODER

EXAMPLE = Path(__file__).parents[2] / "examples" / "my-strategy"


@pytest.fixture
def plug_ins(tmp_path, monkeypatch):
    site = tmp_path / "site"
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "--target", site, EXAMPLE]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (site / "broken-1.dist-info").mkdir()
    (site / "broken-1.dist-info" / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (site / "broken-1.dist-info" / "entry_points.txt").write_text("[nextslice.strategies]\nbroken = nowhere:nothing\n")
    monkeypatch.setenv("PYTHONPATH", str(site))


def test_every_strategy_serves_its_own_picks(plug_ins, tmp_path):
    write_phantoms(tmp_path, 4)
    weights = tmp_path / "encoder.safetensors"
    conf = {"labels": "a,b", "state_dir": tmp_path / "state", "steps": 20, "width": 4, "imagenet_weights": weights}
    with LocalServer(tmp_path / "images", conf | {"threads": 1}, log=tmp_path / "log") as server:
        client, names = server.client, [*Settings.parse({}).strategies, "middling"]
        assert list(client.call("GET", "/info/").json()["strategies"]) == ["default", *names, "sign-off"]
        assert "broken (nowhere:nothing) is left out" in (tmp_path / "log").read_text()
        for name in names:
            client.next_sample(name)
        files = {"label": ("mask.nii.gz", (tmp_path / "labels/phantom_01.nii.gz").read_bytes())}
        client.call("PUT", "/datastore/label?image=phantom_01", files=files)

        # Weights that cannot be had cost only the strategies that need them.
        client.call("POST", "/train/?run_sync=true")
        assert "imagenet_weights" in client.status().error
        assert (client.status().round, client.next_sample("meal").strategy_used) == (1, "entropy-cover")

        # Untrained weights, so that the test needs no download.
        save_file(imagenet.untrained(ENCODER).state_dict(), weights)
        client.call("POST", "/train/?run_sync=true")
        client.wait()
        assert [client.next_sample(name).strategy_used for name in names] == names


def test_the_docs_show_the_example_as_it_is():
    docs = (EXAMPLE.parents[1] / "docs" / "strategies.md").read_text()
    assert (EXAMPLE / "my_strategy.py").read_text() in docs
