"""An export as one zip file, for a browser."""

import shutil
import tempfile
import threading
from pathlib import Path

from fastapi import Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from nextslice.errors import ConflictError, UserError
from nextslice.labels.snapshot import Snapshot
from nextslice.offline.export.run import Masks, export_labels
from nextslice.offline.export.writer import Format
from nextslice.server import transfer
from nextslice.study import Study

_EXPORTING = threading.Lock()


def exported(study: Study, masks: Masks, kind: Format) -> Response:
    """Export a study. The header `x-left-out` counts the cases that the zip file's README names as missing."""
    if not _EXPORTING.acquire(blocking=False):
        raise ConflictError("Another export is being made. Try again when it is done.")
    try:
        with tempfile.TemporaryDirectory() as folder:
            snapshot = Snapshot(study.source, study.folder)
            try:
                written = export_labels(snapshot, Path(folder), kind, masks, device=study.device, shows_progress=False)
            finally:
                snapshot.database.close()
            if not written.count:
                raise UserError(f"No mask could be written. {written.problems[0]}")
            path = transfer.written(study.folder, ".zip", lambda to: _zip(folder, to))
    finally:
        _EXPORTING.release()
    return FileResponse(
        path,
        media_type="application/zip",
        filename=transfer.download_name(f"{study.name}-{masks}-{kind}", ".zip"),
        headers={"x-left-out": str(len(written.problems))},
        background=BackgroundTask(path.unlink, missing_ok=True),
    )


def _zip(folder: str, path: Path) -> None:
    shutil.make_archive(str(path.with_suffix("")), "zip", folder)
