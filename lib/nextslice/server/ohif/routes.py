"""What the add-on needs beyond MONAI Label's API: a volume and its mask as stacks of pictures."""

import gzip

import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel

from nextslice.errors import NotFoundError
from nextslice.loop.study import Study
from nextslice.server.ohif import files, stack
from nextslice.server.ohif.pixels import Encoding, OpenVolumes, Window
from nextslice.server.routes.access import USER
from nextslice.server.transfer import BINARY


class Sample(BaseModel, frozen=True):
    id: str
    name: str
    key: str
    classes: tuple[str, ...]
    requested: tuple[int, ...]
    reason: str | None
    strategy: str | None
    confirmed: list[int]
    drafts: list[int]
    size: tuple[int, int, int]
    """Columns, rows and slices."""
    steps: list[list[float]]
    """From one column, row and slice to the next, in LPS millimetres."""
    origin: list[float]
    photograph: bool
    encoding: Encoding
    windows: list[Window]


def router(study: Study) -> APIRouter:
    routes = APIRouter(dependencies=[USER])
    store, volumes = study.store, OpenVolumes()

    @routes.get("/ohif/api/sample")
    def sample(image: str) -> Sample:
        """All that is needed to show a request, or a volume."""
        subject = store.find(image)
        volume, request = subject.volume, subject.request
        pixels, labels = volumes.of(subject.on_disk()), store.labels.ledger.of(volume.key)
        *steps, origin = stack.to_lps(volume)[:3].T.tolist()
        return Sample(
            id=image,
            name=subject.name,
            key=volume.key,
            classes=study.classes,
            requested=request.slices if request else (),
            reason=request.reason if request else None,
            strategy=request.strategy if request else None,
            confirmed=sorted(labels.confirmed),
            drafts=sorted(labels.drafts),
            size=(*volume.slicing.shape, volume.slices),
            steps=steps,
            origin=origin,
            photograph=stack.is_photograph(volume),
            encoding=pixels.encoding,
            windows=pixels.windows,
        )

    @routes.get("/ohif/api/slice")
    def picture(key: str, index: int, channel: int = 0) -> Response:
        """One slice's pixels. `key` names voxels rather than a file, so a stack never mixes two versions."""
        entry = store.inventory.by_key.get(key)
        if entry is None:
            raise NotFoundError("The image has changed or gone. Ask for another sample.")
        return Response(volumes.of(entry).picture(index, channel), media_type=BINARY)

    @routes.post("/ohif/api/mask")
    def mask(image: str) -> Response:
        """What inference returns, as one byte a pixel. A POST, since the server remembers what it sent."""
        subject = store.find(image)
        # Unlike `tobytes`, this copy lets other threads run, which matters for a whole CT.
        pixels = np.ascontiguousarray(stack.pictures(subject.volume, study.show(subject).mask))
        return Response(gzip.compress(pixels.ravel().data, 1), media_type=BINARY, headers={"content-encoding": "gzip"})

    routes.include_router(files.router())
    return routes
