"""Helpers for routes: the roles that they require, the client's address, and looking up a task by name."""

from typing import Any, TypeVar

from fastapi import Depends, HTTPException, Request
from monailabel.config import settings

from nextslice.errors import NotFoundError
from nextslice.server.auth.logins import ALL_ROLES, User

T = TypeVar("T")


def _has(user: User, role: str) -> bool:
    """MONAI Label's settings write any role as `*`."""
    return not user.roles.isdisjoint(ALL_ROLES if role == "*" else [role])


def _having(role: str, refusal: str) -> Any:
    """Make a dependency that requires one of MONAI Label's roles."""

    async def user(request: Request) -> User:
        found: User = request.scope["user"]
        if not _has(found, role):
            raise HTTPException(403, refusal)
        return found

    return Depends(user)


USER = _having(settings.MONAI_LABEL_AUTH_ROLE_USER, "Your account has no role in this study.")
ANNOTATOR = _having(settings.MONAI_LABEL_AUTH_ROLE_ANNOTATOR, "Only an annotator may do this.")
REVIEWER = _having(settings.MONAI_LABEL_AUTH_ROLE_REVIEWER, "Only a reviewer or an admin may do this.")
ADMIN = _having(settings.MONAI_LABEL_AUTH_ROLE_ADMIN, "Only an admin may do this.")


def may_review(user: User) -> bool:
    return settings.MONAI_LABEL_AUTH_ROLE_REVIEWER in user.roles


def rights_of(user: User) -> str:
    """Name what a person may do besides labelling, so that a page offers no button that the server would refuse."""
    rights = {
        "review": may_review(user),
        "admin": settings.MONAI_LABEL_AUTH_ROLE_ADMIN in user.roles,
        "view-only": not _has(user, settings.MONAI_LABEL_AUTH_ROLE_ANNOTATOR),
    }
    return " ".join(right for right, has_it in rights.items() if has_it)


def peer_of(request: Request) -> str:
    """Return the address that a request came from."""
    return request.client.host if request.client else ""


def named(kind: str, name: str, tasks: dict[str, T]) -> T:
    """Look a task up by name, or list the names that there are."""
    if name not in tasks:
        raise NotFoundError(f"There is no {kind} {name!r}. Choose from {', '.join(tasks)}.")
    return tasks[name]
