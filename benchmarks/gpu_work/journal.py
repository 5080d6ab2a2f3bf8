"""`progress.json`: where each step stands."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gpu_work.steps import Step
from nextslice.durable import write_text


@dataclass(frozen=True)
class Entry:
    state: str = "left"
    """Or `done`, `failed` or `too long`."""
    note: str = ""
    seconds: float = 0
    """Over all calls."""
    furthest: float = 0
    """The most progress that it has had. A step that only regains this, as on ever new hosts, is getting nowhere."""


class Journal:
    """Is written after each step.

    Args:
        kind: The device and size. Results of two kinds never share a folder.
    """

    def __init__(self, file: Path, kind: str) -> None:
        stored: dict[str, Any] = json.loads(file.read_bytes()) if file.exists() else {"kind": kind, "steps": {}}
        if stored["kind"] != kind:
            sys.exit(f"{file.parent} holds results for `{stored['kind']}`, not `{kind}`. Choose another --out.")
        self._file = file
        self._kind = kind
        self._entries = {name: Entry(**values) for name, values in stored["steps"].items()}

    def of(self, name: str) -> Entry:
        return self._entries.get(name, Entry())

    def put(self, name: str, entry: Entry) -> None:
        self._entries[name] = entry
        steps = {name: asdict(entry) for name, entry in self._entries.items()}
        write_text(self._file, json.dumps({"kind": self._kind, "steps": steps}, indent=1) + "\n")

    def reopen(self, steps: Sequence[Step], *, retry: bool) -> None:
        """Put back on the list what was given up, if asked to, and what is lost while later steps may need it."""
        for number, step in enumerate(steps):
            entry = self.of(step.name)
            is_needed = any(self.of(later.name).state != "done" and step.owes(later) for later in steps[number + 1 :])
            if (retry and entry.state in ("failed", "too long")) or (entry.state == "done" and is_needed):
                self.put(step.name, replace(entry, state="left", note="", furthest=0))
