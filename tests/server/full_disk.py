"""Run by test_limits in a mount namespace of its own, where the state is on a real file system of 4 MB."""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np

from nextslice.cli.demo.phantoms import write_phantoms
from nextslice.offline.maintenance.check import check
from tests.servers import QUICK, Server

folder = Path(sys.argv[1])
write_phantoms(folder, 2)
(state := folder / "state").mkdir()
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", state], check=True)

with Server(folder, QUICK | {"strategy": "entropy", "auto_train": False}) as server:
    mask, affine = server.truth("phantom_01")
    server.put("phantom_01", mask, affine, slices="all").raise_for_status()
    with contextlib.suppress(OSError), (state / "filler").open("wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass

    task = server.client.call("POST", "/train/?run_sync=true").json()
    assert task["status"] == "ERROR", task
    assert "disk" in task["details"][0], task

    # With one more page free each time, the write fails at each of its steps in turn.
    refusals = 0
    while (reply := server.put("phantom_01", 0 * mask, affine, slices="all")).status_code != 200:
        assert reply.status_code == 507, reply.text
        assert len(server.http.get("/datastore/label/info?label=phantom_01").json()["versions"]) == 1
        assert len(list(state.glob("labels/*/*"))) == 3, "the mask, its sidecar and its checksum"
        with (state / "filler").open("r+b") as filler:
            filler.truncate((state / "filler").stat().st_size - 4096)
        refusals += 1
    assert refusals > 3

    (state / "filler").unlink()
    server.client.call("POST", "/datastore/label/restore?label=phantom_01&version=1")
    assert np.array_equal(server.final("phantom_01"), mask)
    assert server.client.call("POST", "/train/?run_sync=true").json()["status"] == "DONE"
    assert check(state).problems == []
print("whole")
