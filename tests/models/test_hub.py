"""What is sent to the weights' host, and what happens when it is slow or silent. The host is a mock on loopback."""

import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants
from safetensors.torch import save

from nextslice.model.networks import hub, imagenet
from nextslice.model.networks.convnext import ENCODER
from tests import needs
from tests.helpers import eventually
from tests.models.test_planning import disc, evidence, start

CONVNEXT = hub.BY_NAME[ENCODER]


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, str(self.headers).lower()))
        self.server.answers.wait()
        self.send_response(200)
        self.send_header("x-repo-commit", CONVNEXT.revision)
        self.send_header("etag", '"0123"')
        self.send_header("content-length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        content = self.server.content
        step = len(content) // 10
        for first in range(0, len(content), step):
            time.sleep(self.server.pause)
            self.wfile.write(content[first : first + step])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(tmp_path, monkeypatch):
    """It accepts every connection, and answers only while `answers` is set. The cache is empty."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answers = [], threading.Event()
        server.content, server.pause = bytes(10**6), 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(hub, "_DOWNLOADS", {})
        monkeypatch.setattr(hub, "SECONDS_OF_SILENCE_ON_RETRY", 0.2)
        yield server
        server.answers.set()
        server.shutdown()


def test_a_download_is_pinned_and_anonymous_and_cached_weights_ask_nothing(host, tmp_path):
    host.answers.set()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": host.url, "HF_HOME": str(tmp_path / "home"), "HF_TOKEN": "hf_made_up"}
    program = "import huggingface_hub.constants; from nextslice.model.networks import hub; hub.EVERY[0].folder(None)"
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert {path for path, _ in host.requests} == {f"/timm/{ENCODER}/resolve/{CONVNEXT.revision}/model.safetensors"}
    for _, headers in host.requests:
        assert not any(word in headers for word in ("authorization", "hf_made_up", "torch", "agent/"))

    host.requests.clear()
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert host.requests == []


def test_a_study_gives_up_on_a_silent_host_and_takes_the_weights_when_they_come(bench, host, monkeypatch, caplog):
    monkeypatch.setattr(hub, "SECONDS_OF_SILENCE", 0.5)
    host.content = save(imagenet.untrained(ENCODER).state_dict())
    found = evidence([disc(256, 60)])
    first = start(bench, found)
    second = start(bench, found, first.model)
    assert (first.model.card.architecture.network, second.is_new) == ("unet", False)
    assert "huggingface.co does not answer" in caplog.text

    host.answers.set()
    eventually(hub._DOWNLOADS[CONVNEXT].done)
    assert not start(bench, found, second.model, network="unet").is_new
    third = start(bench, found, second.model)
    assert (third.model.card.architecture.network, third.is_new) == ("convnext", True)
    assert not start(bench, found, third.model).is_new


def test_a_slow_download_is_waited_for_as_long_as_bytes_arrive(host, monkeypatch):
    monkeypatch.setattr(hub, "SECONDS_OF_SILENCE", 2)
    host.answers.set()
    host.pause = 0.3
    assert (CONVNEXT.folder(None) / hub.WEIGHTS).read_bytes() == host.content


def test_the_real_host_serves_the_pinned_revision():
    needs.weights(CONVNEXT)
    assert CONVNEXT.folder(None).name == CONVNEXT.revision
