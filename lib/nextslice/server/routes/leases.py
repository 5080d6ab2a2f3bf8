"""The routes by which our own pages get work, hold it and give it back. They may change with the pages."""

import math
import time
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel

from nextslice.labels.assignments import Assignment
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ANNOTATOR, REVIEWER, USER
from nextslice.server.page_params import (
    Lease,
    Next,
    NextCase,
    Open,
    TakeBack,
)
from nextslice.study import Study

Anyone = Annotated[User, USER]
Annotator = Annotated[User, ANNOTATOR]


class Leased(BaseModel, frozen=True):
    """A request's id. Without one, everything is either labelled or leased."""

    id: str | None = None
    held_by: str | None = None
    """Who else has a slice that was opened by choice."""
    done: bool = False
    retry_after_seconds: int | None = None
    yours: int = 0
    """How many of the leased requests the asker holds, and has not answered."""


class Renewed(BaseModel, frozen=True):
    """How long a lease now lasts; or, if it was not renewed, who has its slices."""

    lease_seconds: float
    held_by: str | None


class LeasedCase(Renewed, frozen=True):
    """The lease on a case. Without an `id`, it is with someone else, or no case is left."""

    id: str | None = None
    name: str | None = None

    @classmethod
    def of(cls, assignment: Assignment | None, held_by: str | None = None) -> "LeasedCase":
        if assignment is None:
            return cls(lease_seconds=0, held_by=held_by)
        return cls(id=assignment.id, name=assignment.name, lease_seconds=assignment.expires - time.time(), held_by=None)


class Released(BaseModel, frozen=True):
    """How many leases were ended."""

    released: int


def router(study: Study) -> APIRouter:
    """Return the routes for leases."""
    routes = APIRouter(prefix="/nextslice/api", dependencies=[USER])
    assignments = study.assignments
    find = study.images.find

    @routes.post("/next")
    def next_slices(body: Next, user: Anyone) -> Leased:
        answer = assignments.next_for_page(body.strategy, count=body.count, holder=body.holder(user))
        if isinstance(answer, Assignment):
            return Leased(id=answer.id)
        if answer is None:
            return Leased(done=True)
        return Leased(retry_after_seconds=max(1, math.ceil(answer.retry_after_seconds)), yours=answer.own)

    @routes.post("/open")
    def open_slice(body: Open, user: Anyone) -> Leased:
        assignment = assignments.open_slice(find(body.image), body.index, body.holder(user))
        return Leased(id=assignment.id, held_by=assignments.other_holder(assignment))

    @routes.post("/next-case")
    def next_case(body: NextCase, user: Annotator) -> LeasedCase:
        return LeasedCase.of(assignments.next_case(body.holder(user), body.passed_over))

    @routes.post("/hold-case")
    def hold_case(body: Lease, user: Annotator) -> LeasedCase:
        held = assignments.hold_case(find(body.image), body.holder(user), take=body.take)
        return LeasedCase.of(held.assignment, held.held_by)

    @routes.post("/free-case", dependencies=[REVIEWER])
    def free_case(body: Lease) -> Released:
        return Released(released=assignments.free_case(find(body.image)))

    @routes.post("/renew")
    def renew(body: Lease, user: Anyone) -> Renewed:
        renewal = assignments.renew(find(body.image), body.holder(user), take=body.take)
        return Renewed(lease_seconds=renewal.lease_seconds, held_by=renewal.held_by)

    @routes.post("/release")
    def release(body: Lease, user: Anyone) -> Released:
        return Released(released=assignments.release(find(body.image), body.holder(user)))

    @routes.post("/take-back")
    def take_back(body: TakeBack, user: Anyone) -> Released:
        return Released(released=assignments.take_back(body.author_for(user), body.keep))

    return routes
