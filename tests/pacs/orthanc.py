"""Debian's Orthanc. It cannot be told an address to bind, so it runs in a network namespace with only loopback.

A relay carries its HTTP from a port on 127.0.0.1, over a Unix socket, into that namespace.
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx
import psutil

from nextslice.benchmark.local_server import free_port
from tests.helpers import eventually

PROGRAM = shutil.which("Orthanc", path="/usr/sbin:/usr/bin:/usr/local/sbin")
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
LOGIN = ("reader", "s3cret")


def is_available():
    tools = PROGRAM and PLUGIN.exists() and all(map(shutil.which, ("unshare", "ip", "socat")))
    return bool(tools) and subprocess.run([*ISOLATED, "true"], check=False).returncode == 0


class Orthanc:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}/dicom-web"
        self.rest = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", auth=LOGIN, trust_env=False, timeout=120)
        settings = {
            "StorageDirectory": str(folder / "store"),
            "DicomServerEnabled": False,
            "AuthenticationEnabled": True,
            "RegisteredUsers": dict([LOGIN]),
            "Plugins": [str(PLUGIN)],
            "DicomWeb": {"Enable": True},
        }
        (folder / "orthanc.json").write_text(json.dumps(settings))

    def start(self):
        self._sockets = tempfile.TemporaryDirectory()  # a short path, as a socket's must be
        relay = f"{self._sockets.name}/http"
        inside = 'ip link set lo up; socat "UNIX-LISTEN:$1,fork" TCP:127.0.0.1:8042 & exec "$2" "$3"'
        commands = [
            [*ISOLATED, "sh", "-c", inside, "sh", relay, PROGRAM, self.folder / "orthanc.json"],
            ["socat", f"TCP-LISTEN:{self.port},bind=127.0.0.1,reuseaddr,fork", f"UNIX-CONNECT:{relay}"],
        ]
        with (self.folder / "orthanc.log").open("ab") as log:
            self._processes = [psutil.Popen(command, stdout=log, stderr=log) for command in commands]
        eventually(self._answers)

    def stop(self):
        everyone = [each for process in self._processes for each in (process, *process.children(recursive=True))]
        for process in self._processes:
            process.kill()
        psutil.wait_procs(everyone, timeout=5)
        self._processes = []
        self._sockets.cleanup()

    def add(self, paths):
        for path in paths:
            self.rest.post("/instances", content=path.read_bytes()).raise_for_status()

    def _answers(self):
        try:
            return self.rest.get("/system").is_success
        except httpx.TransportError:
            return False
