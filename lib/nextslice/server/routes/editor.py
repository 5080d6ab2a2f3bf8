"""What a browser needs beyond MONAI Label's API: a volume and its mask as stacks of pictures."""

import gzip
import time

import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel

from nextslice.server.transfer import BINARY
from nextslice.study.study import Study
from nextslice.web import stack
from nextslice.web.pixels import Encoding, OpenVolumes, Window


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
    skipped: list[int]
    lease_seconds: float
    size: tuple[int, int, int]
    """Columns, rows and slices."""
    steps: list[list[float]]
    """From one column, row and slice to the next, in LPS millimetres."""
    origin: list[float]
    photograph: bool
    encoding: Encoding
    windows: list[Window]


def router(study: Study, volumes: OpenVolumes) -> APIRouter:
    routes, store = APIRouter(), study.store

    @routes.get("/sample")
    def sample(image: str) -> Sample:
        """All that is needed to show a request, or a volume."""
        ref = store.find(image)
        volume, request = ref.volume, ref.request
        pixels, labels = volumes.of(ref.on_disk()), store.labels.label_index.of(volume.key)
        *steps, origin = stack.to_lps(volume)[:3].T.tolist()
        return Sample(
            id=image,
            name=ref.name,
            key=volume.key,
            classes=study.classes,
            requested=request.slices if request else (),
            reason=request.reason if request else None,
            strategy=request.strategy if request else None,
            confirmed=sorted(labels.confirmed),
            drafts=sorted(labels.drafts),
            skipped=sorted(labels.skipped),
            lease_seconds=max(0, request.expires - time.time()) if request else 0,
            size=(*volume.slicing.shape, volume.slices),
            steps=steps,
            origin=origin,
            photograph=stack.is_photograph(volume),
            encoding=pixels.encoding,
            windows=pixels.windows,
        )

    @routes.get("/slice")
    def picture(key: str, index: int, channel: int = 0) -> Response:
        """One slice's pixels. `key` names voxels rather than a file, so a stack never mixes two versions."""
        return Response(volumes.of(store.case(key)).picture(index, channel), media_type=BINARY)

    @routes.post("/mask")
    def mask(image: str, first: int = 0, stop: int | None = None) -> Response:
        """What inference returns, as one byte a pixel. A POST, since the server remembers what it sent."""
        ref = store.find(image)
        # Unlike `tobytes`, this copy lets other threads run, which matters for a whole CT.
        pixels = np.ascontiguousarray(stack.pictures(ref.volume, study.show(ref).mask)[first:stop])
        return Response(gzip.compress(pixels.ravel().data, 1), media_type=BINARY, headers={"content-encoding": "gzip"})

    return routes
