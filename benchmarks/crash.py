"""Eight clients annotate while rounds train, and the server and its worker are killed at random moments.

    python benchmarks/crash.py --kills 200

Half of the clients upload masks, as scripts do, and half answer as the pages do. They repeat every call that is cut
off, and some that are not. After each kill, every acknowledged answer must be stored exactly once and unchanged, and
sending old ones again must store nothing. No slice may be in two live requests, and no restart may fail.
Half of the kills wait for the worker to be at work, and the others may hit it as it starts.
"""

import argparse
import contextlib
import json
import shutil
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter, defaultdict
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import nibabel as nib
import numpy as np
import psutil
from forking import ForkedServer
from numpy.random import Generator

from nextslice.arrays import Mask
from nextslice.benchmark.client import Client
from nextslice.benchmark.local_server import LocalServer, is_alive
from nextslice.images.formats.files import read_file
from nextslice.offline.maintenance.check import check

CLIENTS = 8
SHAPE = (16, 16, 32)
SLICES_A_KILL = 48
REPEATED_SHARE = 0.25
REPLAYED_A_KILL = 8
CONF = {
    "strategy": "entropy",
    "batch_size": 4,
    "steps": 10,
    "width": 2,
    "threads": 1,
    "lease_minutes": 10**6,
    "device": "cpu",
}


@dataclass(frozen=True)
class Answer:
    """One slice's answer, with the HTTP request that sends it."""

    volume: str
    index: int
    drawn: Mask
    from_page: bool
    request: dict[str, Any]


@dataclass
class Log:
    """What the clients were told. Appending to a list is safe across threads."""

    handed_out: list[tuple[str, int]] = field(default_factory=list)
    acknowledged: list[tuple[Answer, int]] = field(default_factory=list)
    """Each answer, with the version that it was stored as."""
    repeated: list[int] = field(default_factory=list)
    """The versions whose answer was sent again after it had been acknowledged."""
    cut_off: list[str] = field(default_factory=list)
    """Calls that were under way when the server died."""


class Annotator:
    """A client that keeps its work, and so makes every call again until the server has answered."""

    def __init__(self, url: str, number: int, log: Log, stop: threading.Event) -> None:
        self._http, self._log, self._stop = Client(url).http, log, stop
        self._name, self._rng = f"client {number}", np.random.default_rng(number)
        self._next_answer = self._as_page if number % 2 else self._as_upload

    def work(self, may_go: threading.Semaphore) -> None:
        """Label one slice for each permit, until told to stop."""
        with contextlib.closing(self._http), contextlib.suppress(CancelledError):
            while not self._stop.is_set():
                if may_go.acquire(timeout=0.1) and (answer := self._next_answer()):
                    self._log.handed_out.append((answer.volume, answer.index))
                    reply = self._call(**answer.request).json()
                    assert reply["confirmed"] == [answer.index], reply
                    self._log.acknowledged.append((answer, reply["version"]))
                    if self._rng.random() < REPEATED_SHARE:
                        check_repeat(self._call(**answer.request), answer, reply["version"], self._log)

    def _as_upload(self) -> Answer | None:
        if "id" not in (sample := self._call("POST", "/activelearning/default").json()):
            return None
        [index], mask = sample["slices"], np.zeros(SHAPE, np.uint8)
        mask[:, :, index] = drawn = self._draw()
        request = {
            "method": "PUT",
            "path": "/datastore/label",
            "params": {"image": sample["id"]},
            "data": {"params": json.dumps({"client_id": self._name, "answer_id": uuid.uuid4().hex})},
            "files": {"label": ("mask.nii", nib.Nifti1Image(mask, np.eye(4)).to_bytes())},
        }
        return Answer(sample["volume"], index, drawn, False, request)

    def _as_page(self) -> Answer | None:
        if not (image := self._call("POST", "/nextslice/api/next", json={"author": self._name}).json()["id"]):
            return None
        sample = self._call("GET", "/nextslice/api/sample", params={"image": image}).json()
        [index], drawn = sample["requested"], self._draw()
        shown = self._call("GET", "/nextslice/api/mask", params={"image": image, "first": index, "stop": index + 1})
        params = {
            "id": uuid.uuid4().hex,
            "image": image,
            "author": self._name,
            "classes": [each["id"] for each in sample["classes"]],
            "slices": [{"index": index, "base": int(shown.headers["x-labels-version"])}],
        }
        request = {
            "method": "POST",
            "path": "/nextslice/api/answer",
            "data": {"params": json.dumps(params)},
            "files": {"pixels": ("pixels", drawn.tobytes())},
        }
        return Answer(sample["name"], index, drawn, True, request)

    def _draw(self) -> Mask:
        return (self._rng.random(SHAPE[:2]) < 0.3).astype(np.uint8)

    def _call(self, method: str, path: str, **request: Any) -> httpx.Response:
        while not self._stop.is_set():
            try:
                return self._http.request(method, path, timeout=600, **request).raise_for_status()
            except httpx.ConnectError:
                time.sleep(0.2)
            except httpx.TransportError:
                self._log.cut_off.append(method)
        raise CancelledError


def check_repeat(response: httpx.Response, answer: Answer, version: int, log: Log) -> None:
    """Check that an answer which was sent again got its first reply."""
    reply = response.json()
    assert (reply["version"], reply["confirmed"]) == (version, [answer.index]), f"{version} came back as {reply}"
    log.repeated.append(version)


def verify(client: Client, log: Log, folder: Path, rng: Generator) -> None:
    """Send some old answers again, then check that each acknowledged one is stored once and unchanged."""
    acknowledged = list(log.acknowledged)
    for row in rng.choice(len(acknowledged), REPLAYED_A_KILL):
        answer, version = acknowledged[row]
        check_repeat(client.call(**answer.request), answer, version, log)

    twice = [each for each, count in Counter(list(log.handed_out)).items() if count > 1]
    assert not twice, f"handed out twice: {twice}"
    assert len({version for _, version in acknowledged}) == len(acknowledged), "a version id was reused"
    by_volume = defaultdict(list)
    for answer, version in acknowledged:
        by_volume[answer.volume].append((answer, version))
    for volume, answers in by_volume.items():
        _verify_volume(client, volume, answers, folder / "final.nii.gz")


def _verify_volume(client: Client, volume: str, answers: list[tuple[Answer, int]], file: Path) -> None:
    file.write_bytes(client.call("GET", "/datastore/label", params={"label": volume}).content)
    final = read_file(file).voxels[0]
    pixels = client.call("GET", "/nextslice/api/mask", params={"image": volume}).content
    pictures = np.frombuffer(pixels, np.uint8).reshape(-1, *SHAPE[:2])
    versions_of = defaultdict(list)
    for event in client.call("GET", "/datastore/label/info", params={"label": volume}).json()["versions"]:
        for index in (*event["confirmed"], *event["drafts"], *event["flagged"]):
            versions_of[int(index)].append(event["id"])
    for answer, version in answers:
        where = f"slice {answer.index} of {volume}"
        assert versions_of[answer.index] == [version], f"{where} has {versions_of[answer.index]}, not {version} alone"
        stored = pictures[answer.index] if answer.from_page else final[:, :, answer.index]
        assert np.array_equal(stored, answer.drawn), f"{where} is lost or changed"


def crash(folder: Path, victims: list[str], *, seed: int = 0) -> dict[str, object]:
    """Kill each of `victims`, "server" or "worker", in turn. Returns counts of what happened."""
    rng, log, stop, may_go = np.random.default_rng(seed), Log(), threading.Event(), threading.Semaphore(0)
    (folder / "images").mkdir()
    for number in range(1 + (len(victims) + 1) * SLICES_A_KILL // SHAPE[2]):
        nib.save(nib.Nifti1Image(rng.integers(0, 999, SHAPE, np.int16), np.eye(4)), folder / f"images/v{number}.nii")
    server = ForkedServer(folder / "images", CONF | {"state_dir": folder / "state"}, log=folder / "log")
    during = Counter[str]()

    with ThreadPoolExecutor(CLIENTS) as threads, contextlib.ExitStack() as running:
        running.enter_context(server)
        running.callback(stop.set)
        clients = [threads.submit(Annotator(server.client.url, n, log, stop).work, may_go) for n in range(CLIENTS)]
        for number, victim in enumerate(victims):
            worker = _await_worker(server, ready=number % 2 == 0)
            # The moment is counted in labels rather than seconds, so that it falls amid work on any machine.
            target = len(log.acknowledged) + (count := int(rng.integers(CLIENTS, SLICES_A_KILL - 2 * CLIENTS)))
            may_go.release(count + 2 * CLIENTS)
            while len(log.acknowledged) < target:
                for client in (client for client in clients if client.done()):
                    client.result()
                time.sleep(0.005)
            during[server.client.status().activity.replace(":", " ").split()[0]] += 1
            time.sleep(rng.uniform(0, 0.03))
            (server if victim == "server" else worker).kill()
            _await_end(worker)
            if victim == "server":
                server.start()
            verify(server.client, log, folder, rng)
        stop.set()
        for client in clients:
            client.result()
        rounds = server.client.status().round
        verify(server.client, log, folder, rng)
        assert check(folder / "state").problems == []
    return {
        **Counter(victims),
        "acknowledged": len(log.acknowledged),
        "repeated": len(log.repeated),
        "requests": len(log.handed_out),
        "calls_cut_off": len(log.cut_off),
        "rounds": rounds,
        "worker_was": dict(during),
    }


def _await_worker(server: LocalServer, *, ready: bool) -> psutil.Process:
    while True:
        alive = list(filter(is_alive, server.process.children()))
        if alive and (not ready or server.client.status().worker_ready):
            return alive[0]
        time.sleep(0.2)


def _await_end(process: psutil.Process) -> None:
    deadline = time.monotonic() + 120
    while is_alive(process):
        assert time.monotonic() < deadline, "the worker outlived its server"
        time.sleep(0.02)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    victims = np.random.default_rng(arguments.seed).choice(["server", "worker"], arguments.kills).tolist()
    folder = Path(tempfile.mkdtemp(prefix="nextslice-crash-"))
    print(f"After a failure, the state and the server's log stay in {folder}", file=sys.stderr)
    print(json.dumps(crash(folder, victims, seed=arguments.seed)))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
