"""An export as one zip file, for a browser."""

import shutil
import threading
from contextlib import closing
from pathlib import Path

from anyio import from_thread
from fastapi import Request, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from nextslice.errors import ConflictError, UserError
from nextslice.labels.snapshot import Snapshot
from nextslice.offline.export.run import Masks, export_labels
from nextslice.offline.export.writer import Format
from nextslice.server import transfer
from nextslice.study import Study

_EXPORTING = threading.Lock()
SECONDS_TO_WAIT = 10
"""An export that was just cancelled still finishes the case that it is on."""


def exported(study: Study, masks: Masks, kind: Format, request: Request) -> Response:
    """Export a study, for as long as the client of `request` waits for it.

    The header `x-left-out` counts the cases that the zip file's README names as missing.
    """

    def is_cancelled() -> bool:
        return from_thread.run(request.is_disconnected)

    # The masks stay inside the state, where the next start deletes what a killed server has left.
    folder = transfer.scratch_file(study.folder, "")
    if not _EXPORTING.acquire(timeout=SECONDS_TO_WAIT):
        raise ConflictError("Another export is being made. Try again when it is done.")
    try:
        snapshot = Snapshot(study.source, study.folder)
        with closing(snapshot.database):
            written = export_labels(
                snapshot, folder, kind, masks, device=study.device, is_download=True, is_cancelled=is_cancelled
            )
        if not written.count:
            raise UserError(f"No mask could be written. {written.problems[0]}")
        path = transfer.written(study.folder, ".zip", lambda to: _zip(folder, to))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _EXPORTING.release()
    return FileResponse(
        path,
        media_type="application/zip",
        filename=transfer.download_name(f"{study.name}-{masks}-{kind}", ".zip"),
        headers={"x-left-out": str(len(written.problems))},
        background=BackgroundTask(path.unlink, missing_ok=True),
    )


def _zip(folder: Path, path: Path) -> None:
    shutil.make_archive(str(path.with_suffix("")), "zip", folder)
