"""Eight clients annotate while rounds train, and the server and its worker are killed at random moments.

    python benchmarks/crash.py --kills 200

It fails if an acknowledged label is lost or changed, a slice is in two live requests, or a restart fails.
Half of the kills wait for the worker to be at work, and the others may hit it as it starts.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import nibabel as nib
import numpy as np
import psutil

from nextslice.arrays import Mask
from nextslice.benchmark.client import Client, ServerGoneError
from nextslice.benchmark.local_server import free_port
from nextslice.cli import main as nextslice
from nextslice.images.formats import read_file
from nextslice.maintenance.check import check

CLIENTS = 8
SHAPE = (16, 16, 32)
SLICES_A_KILL = 48
CONF = {"strategy": "entropy", "batch_size": 4, "steps": 10, "width": 2, "threads": 1, "lease_minutes": 10**6}


@dataclass
class Log:
    """What the clients were told. Appending to a list is safe across threads."""

    handed_out: list[tuple[str, int]] = field(default_factory=list)
    acknowledged: list[tuple[str, int, int, Mask]] = field(default_factory=list)
    """Volume, slice, version and what was drawn."""
    cut_off: list[str] = field(default_factory=list)
    """Calls that were under way when the server died."""


class Server:
    """`nextslice serve`, forked from a process that has only imported MONAI, which saves ten seconds a restart."""

    def __init__(self, folder: Path) -> None:
        port, conf = free_port(), CONF | {"state_dir": folder / "state"}
        self.client, self._log = Client(f"http://127.0.0.1:{port}"), folder / "log"
        self._words = ["serve", str(folder / "images"), "--port", str(port)]
        self._words += [word for key, value in conf.items() for word in ("--conf", key, str(value))]
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["monailabel.interfaces.app", "sklearn.cluster", "SimpleITK", "kneed"])

    def start(self) -> None:
        self.process = self._context.Process(target=_serve, args=(self._words, self._log), daemon=True)
        self.process.start()
        while self.process.is_alive():
            with contextlib.suppress(ServerGoneError):
                self.client.status()
                return
            time.sleep(0.1)
        raise AssertionError(f"the server did not start: {self._log.read_text()[-2000:]}")

    def kill(self) -> None:
        self.process.kill()
        self.process.join()

    def worker(self, *, ready: bool) -> psutil.Process:
        while True:
            with contextlib.suppress(psutil.NoSuchProcess):
                alive = [p for p in psutil.Process(self.process.pid).children() if p.status() != psutil.STATUS_ZOMBIE]
                if alive and (not ready or self.client.status().worker_ready):
                    return alive[0]
            time.sleep(0.2)


def _serve(words: list[str], log: Path) -> None:
    with log.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    nextslice(words)


def annotate(url: str, seed: int, log: Log, stop: threading.Event, may_go: threading.Semaphore) -> None:
    """Like a viewer that keeps its work, it sends a label again until the server has answered."""
    rng = np.random.default_rng(seed)

    def call(method: str, path: str, **request: Any) -> dict[str, Any] | None:
        while not stop.is_set():
            try:
                return dict(http.request(method, path, **request).raise_for_status().json())
            except httpx.ConnectError:
                time.sleep(0.2)
            except httpx.TransportError:
                log.cut_off.append(method)
        return None

    with httpx.Client(base_url=url, trust_env=False, timeout=600) as http:
        while not stop.is_set():
            if not may_go.acquire(timeout=0.1) or "id" not in (sample := call("POST", "/activelearning/default") or {}):
                continue
            volume, [index] = sample["volume"], sample["slices"]
            log.handed_out.append((volume, index))
            mask = np.zeros(SHAPE, np.uint8)
            mask[:, :, index] = rng.random(SHAPE[:2]) < 0.3
            files = {"label": ("mask.nii", nib.Nifti1Image(mask, np.eye(4)).to_bytes())}
            if reply := call("PUT", "/datastore/label", params={"image": sample["id"]}, files=files):
                assert reply["confirmed"] == [index], reply
                log.acknowledged.append((volume, index, reply["version"], mask[:, :, index]))


def verify(server: Server, log: Log, state: Path) -> None:
    twice = [each for each, count in Counter(log.handed_out).items() if count > 1]
    assert not twice, f"handed out twice: {twice}"
    assert len({version for _, _, version, _ in log.acknowledged}) == len(log.acknowledged), "a version id was reused"
    for volume in {volume for volume, *_ in log.acknowledged}:
        (path := state.with_name("final.nii.gz")).write_bytes(
            server.client.call("GET", "/datastore/label", params={"label": volume}).content
        )
        final, info = (
            read_file(path).voxels[0],
            server.client.call("GET", f"/datastore/label/info?label={volume}").json(),
        )
        for _, index, version, drawn in (each for each in log.acknowledged if each[0] == volume):
            assert np.array_equal(final[:, :, index], drawn), f"slice {index} of {volume} is lost or changed"
            assert version in [each["id"] for each in info["versions"]], f"version {version} is lost"
    assert check(state).problems == []


def crash(folder: Path, victims: list[str], *, seed: int = 0) -> dict[str, object]:
    """`victims` says whom to kill in turn: "server" or "worker"."""
    rng, log, stop, may_go = np.random.default_rng(seed), Log(), threading.Event(), threading.Semaphore(0)
    (folder / "images").mkdir()
    for number in range(1 + (len(victims) + 1) * SLICES_A_KILL // SHAPE[2]):
        nib.save(nib.Nifti1Image(rng.integers(0, 999, SHAPE, np.int16), np.eye(4)), folder / f"images/v{number}.nii")
    server, during = Server(folder), Counter[str]()

    with ThreadPoolExecutor(CLIENTS) as threads, contextlib.ExitStack() as running:
        server.start()
        running.callback(server.kill)
        running.callback(stop.set)
        clients = [threads.submit(annotate, server.client.url, n, log, stop, may_go) for n in range(CLIENTS)]
        for number, victim in enumerate(victims):
            worker = server.worker(ready=number % 2 == 0)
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
        stop.set()
        for client in clients:
            client.result()
        rounds = server.client.status().round
        verify(server, log, folder / "state")
    return {
        **Counter(victims),
        "acknowledged": len(log.acknowledged),
        "requests": len(log.handed_out),
        "calls_cut_off": len(log.cut_off),
        "rounds": rounds,
        "worker_was": dict(during),
    }


def _await_end(process: psutil.Process) -> None:
    deadline = time.monotonic() + 120
    with contextlib.suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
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
