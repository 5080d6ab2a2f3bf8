"""MONAI Label's routes that its clients call and this app does not have. Each reply says why, and what to do."""

from collections.abc import Callable

from fastapi import APIRouter, HTTPException

from nextslice.server.auth.roles import USER

NOT_IN_POOL = (
    "nextslice labels only the images in its studies folder. Copy this one there, where it is noticed within seconds, "
    "and open images with Next Sample."
)
NO_REVIEWER = (
    "Slicer's Reviewer module does not work with nextslice, whose stored labels are never changed or removed. "
    "Review and correct them in the browser, at this server's address."
)
NO_SLIDES = (
    "nextslice does not work with QuPath or with whole slides. Export regions as PNG or TIFF into the studies folder, "
    "and label them in the browser, at this server's address."
)
ROUTES = (
    ("PUT", "/session/", NOT_IN_POOL),
    ("PUT", "/datastore/", NOT_IN_POOL),
    ("PUT", "/datastore/image", NOT_IN_POOL),
    ("DELETE", "/datastore/image", "Images are removed in the studies folder. Their labels are kept."),
    ("PUT", "/datastore/image/info", NO_REVIEWER),
    ("PUT", "/datastore/label/info", NO_REVIEWER),
    ("PUT", "/datastore/updatelabelinfo", NO_REVIEWER),
    ("DELETE", "/datastore/label", NO_REVIEWER),
    ("POST", "/infer/wsi/{model}", NO_SLIDES),
    ("POST", "/infer/wsi_v2/{model}", NO_SLIDES),
)


def router() -> APIRouter:
    routes = APIRouter(dependencies=[USER], include_in_schema=False)
    for method, path, reason in ROUTES:
        routes.add_api_route(path, _refusal(reason), methods=[method])
    return routes


def _refusal(reason: str) -> Callable[[], None]:
    def refuse() -> None:
        raise HTTPException(405, reason)

    return refuse
