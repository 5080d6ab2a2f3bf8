"""Keep the query of a PACS's address, which may hold a token or a patient's name, out of MONAI Label's log file."""

import os
from pathlib import Path

from nextslice.images.dicom.pacs import without_query


def remove_query_from_log(app_dir: Path, studies: str) -> None:
    """`monailabel start_server` logs the whole address before it loads an app, so it can only be taken back."""
    if (harmless := without_query(studies)) == studies.rstrip("/"):
        return
    for log in app_dir.glob("logs/app.log*"):
        content = log.read_bytes()
        if os.fsencode(studies) in content:
            # In place, since the logger has the file open, and appends to it.
            log.write_bytes(content.replace(os.fsencode(studies), os.fsencode(harmless)))
