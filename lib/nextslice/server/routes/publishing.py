"""The routes for results that can be published: the test set, and the study's report."""

import threading
from contextlib import closing
from typing import Annotated

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from nextslice.labels.snapshot import Snapshot
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import REVIEWER, USER
from nextslice.server.page_params import Write
from nextslice.study import Study

PICTURES_ALONE = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class MarkTestCase(Write, frozen=True):
    """Put a case's patient into the test set, or take them out."""

    is_test: bool


def router(study: Study) -> APIRouter:
    """Return the routes."""
    routes = APIRouter(prefix="/nextslice", dependencies=[USER])
    reporting = threading.Lock()

    @routes.post("/api/test-case")
    def mark(body: MarkTestCase, user: Annotated[User, REVIEWER]) -> list[str]:
        """Returns the names of the patient's cases."""
        return study.test_set.mark(study.images.find(body.image), body.sender(user), is_test=body.is_test)

    @routes.get("/report", dependencies=[REVIEWER])
    def report() -> Response:
        """What `nextslice report` writes."""
        from nextslice.offline.evaluation.report import study_report

        snapshot = Snapshot(study.source, study.folder)
        with reporting, closing(snapshot.database):
            page = study_report(snapshot, device=study.device).html
        return HTMLResponse(page, headers={"content-security-policy": PICTURES_ALONE, "cache-control": "no-store"})

    return routes
