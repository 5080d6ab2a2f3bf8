"""End the server's process without an abort.

When Python finalises, it kills each daemon thread that then asks for the interpreter. If that thread is inside
PyTorch, C++ aborts with "terminate called without an active exception". Not every such thread can be waited for,
since one may be loading SAM or predicting a large volume. So a server that is told to stop skips the finalising.
"""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

SECONDS_TO_CLOSE = 3
"""Every write is whole or absent, so nothing is lost if closing takes longer."""
EXIT_CODES = {signal.SIGINT: 0, signal.SIGTERM: 128 + signal.SIGTERM}


def end_cleanly(close: Callable[[], None]) -> None:
    """Call `close` when the process ends. This must run in the main thread, once uvicorn has set its handlers."""
    atexit.register(_close_in_time, close)
    for number in EXIT_CODES:
        signal.signal(number, partial(_on_signal, signal.getsignal(number)))


def _on_signal(stop_serving: Any, number: int, frame: FrameType | None) -> None:
    atexit.register(_leave, EXIT_CODES[signal.Signals(number)])
    stop_serving(number, frame)


def _close_in_time(close: Callable[[], None]) -> None:
    closing = threading.Thread(target=close, name="closing", daemon=True)
    closing.start()
    closing.join(SECONDS_TO_CLOSE)


def _leave(code: int) -> None:
    """The last handler to be registered runs first, so this one runs the others, which delete temporary files."""
    try:
        atexit.unregister(_leave)
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)
