import signal
import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys, tempfile, threading, torch
from nextslice.server.ending import end_cleanly

def predict():
    while True:
        torch.ones(64, 64) @ torch.ones(64, 64)

stopped = threading.Event()
for number in (signal.SIGINT, signal.SIGTERM):  # as uvicorn does
    signal.signal(number, lambda *_: stopped.set())
folder = tempfile.TemporaryDirectory(dir=sys.argv[1])
end_cleanly(lambda: print("closed"))
for _ in range(4):
    threading.Thread(target=predict, daemon=True).start()
stopped.wait(0.2)
signal.raise_signal(int(sys.argv[2]))
assert stopped.is_set()
"""


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 0), (signal.SIGTERM, 143)])
def test_a_stop_while_threads_are_inside_pytorch_tidies_up_and_does_not_abort(number, code, tmp_path):
    run = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path, str(int(number))], capture_output=True, text=True)
    assert "terminate called" not in run.stderr
    assert (run.returncode, run.stdout, list(tmp_path.iterdir())) == (code, "closed\n", [])
