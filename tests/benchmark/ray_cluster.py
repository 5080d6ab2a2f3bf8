"""Runs a command beside a real Ray cluster, and kills the Ray worker that has the second job.

Ray listens on every address and probes cloud metadata services, so this is meant to run in network and
process namespaces of its own: only loopback exists there, and all of Ray ends with this script.
"""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
import time

import psutil

ADDRESS = "127.0.0.1:6379"


def servers():
    """The servers that have started their worker, each with its Ray worker."""
    found = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if "nextslice.worker" in process.cmdline():
                server, ray_worker, *_ = process.parents()
                assert ray_worker.name().startswith("ray::")
                found[server.pid] = ray_worker
    return found


if __name__ == "__main__":
    assert os.getpid() == 1, "not in a process namespace of its own"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    assert {name for name, state in psutil.net_if_stats().items() if state.isup} == {"lo"}
    os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.environ["TMPDIR"] = scratch
        head = "--head --node-ip-address 127.0.0.1 --port 6379 --num-cpus 2 --num-gpus 0 --include-dashboard false"
        subprocess.run([sys.executable, "-m", "ray.scripts.scripts", "start", *head.split()], check=True)
        with subprocess.Popen([*sys.argv[1:], "--ray", ADDRESS]) as benchmark:
            seen = {}
            while len(seen) < 2 and benchmark.poll() is None:
                seen |= servers()
                time.sleep(0.5)
            if len(seen) > 1:
                list(seen.values())[1].kill()
                print("Killed a Ray worker", flush=True)
    sys.exit(benchmark.returncode)
