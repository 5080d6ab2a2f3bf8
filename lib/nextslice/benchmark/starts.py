"""The seeds' starts that a replay keeps in its output folder, so that a later one need not train them again."""

import hashlib
import json
from pathlib import Path

import nextslice
from nextslice.benchmark.outcome import Outcome
from nextslice.benchmark.results import MAY_CHANGE, StudyRecord
from nextslice.durable import replacing, write_text


class KeptStarts:
    """A start is used again only with the same data, settings and source code, so it never hides a change."""

    def __init__(self, out: Path, record: StudyRecord) -> None:
        self._folder = out / "starts"
        settings = {key: value for key, value in record.settings.items() if key not in MAY_CHANGE}
        digest = hashlib.sha256(json.dumps([record.data_digest, settings], sort_keys=True).encode())
        for path in sorted(Path(nextslice.__file__).parent.rglob("*.py")):
            digest.update(path.read_bytes())
        self._made_from = digest.hexdigest()

    def get(self, seed: int, fold: int) -> Outcome | None:
        """Return a kept start. One that is damaged or out of date counts as not there."""
        state_file, about_file = self._files(seed, fold)
        try:
            about = json.loads(about_file.read_bytes())
            state = state_file.read_bytes()
            return Outcome(about["tables"], state=state) if about["seal"] == self._seal(state) else None
        except (OSError, ValueError, KeyError):
            return None

    def put(self, seed: int, fold: int, start: Outcome) -> None:
        state_file, about_file = self._files(seed, fold)
        with replacing(state_file) as temporary:
            temporary.write_bytes(start.state)
        write_text(about_file, json.dumps({"seal": self._seal(start.state), "tables": start.tables}))

    def _seal(self, state: bytes) -> str:
        return hashlib.sha256(self._made_from.encode() + state).hexdigest()

    def _files(self, seed: int, fold: int) -> tuple[Path, Path]:
        name = f"seed-{seed}-fold-{fold}"
        return self._folder / f"{name}.zip", self._folder / f"{name}.json"
