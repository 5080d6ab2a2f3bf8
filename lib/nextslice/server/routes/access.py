"""MONAI Label's roles, which apply when its login is on, and looking up a task by name."""

from typing import TypeVar

from fastapi import Depends
from monailabel.config import settings
from monailabel.endpoints.user.auth import RBAC

from nextslice.errors import NotFoundError

T = TypeVar("T")

USER = Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_USER))
ANNOTATOR = Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_ANNOTATOR))
ADMIN = Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_ADMIN))


def named(kind: str, name: str, tasks: dict[str, T]) -> T:
    if name not in tasks:
        raise NotFoundError(f"There is no {kind} {name!r}. Choose from {', '.join(tasks)}.")
    return tasks[name]
