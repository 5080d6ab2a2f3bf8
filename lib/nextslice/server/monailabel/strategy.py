"""Next Sample."""

import math
from datetime import UTC, datetime

import numpy as np
from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.strategy import Strategy

from nextslice.annotations.assignments import Assignment
from nextslice.dataset.cases import Volume
from nextslice.images.formats import format_of
from nextslice.rounds.queue import AllHandedOut
from nextslice.server.monailabel.datastore import Json, slices_in_words
from nextslice.server.params import SampleParams
from nextslice.server.transfer import download_name, image_suffix
from nextslice.study.study import Study


class SliceStrategy(Strategy):
    def __init__(self, study: Study, name: str, description: str) -> None:
        super().__init__(description)
        self._study, self._name = study, name

    def info(self) -> Json:
        """Slicer sends the `config` back with each call."""
        return Json(super().info(), config={"download_by_ticket": True})

    def __call__(self, request: Json, datastore: Datastore) -> Json:
        answer = self._study.next_sample(self._name, count=SampleParams.parse(request).request_size)
        if isinstance(answer, AllHandedOut):
            return {
                "all_handed_out": True,
                "reason": "Every unlabelled slice is with an annotator. Unanswered ones return when their lease ends.",
                "retry_after_seconds": max(1, math.ceil(answer.retry_after_seconds)),
            }
        return self._sample(answer) if answer else {}

    def _sample(self, request: Assignment) -> Json:
        ref = self._study.store.find(request.id)
        case = ref.on_disk()
        # Given a picture's path, Slicer would stack it with its numbered neighbours. Without one, it downloads it.
        stands_alone = not case.source.is_dicom and format_of(case.source.paths[0].name) != "picture"
        return {
            "id": request.id,
            "volume": request.name,
            "axis": ref.volume.axis,
            "slices": request.slices,
            "round": request.round,
            "strategy_used": request.strategy,
            "reason": request.reason,
            "expires": datetime.fromtimestamp(request.expires, UTC).isoformat(),
            **({"path": str(case.source.paths[0])} if stands_alone else {}),
            # Slicer caches a download by this name, so it must change when the voxels do.
            "name": download_name(f"{request.name}-{request.key[:8]}", image_suffix(case)),
            # Slicer has no field for a slice, but makes this the volume's title.
            "PatientID": _title(request, ref.volume),
        }


def _title(request: Assignment, volume: Volume) -> str:
    """Viewers number slices in their own ways, so the title also gives the first one's place in millimetres."""
    if volume.slices == 1:
        return request.name
    grid = volume.layout.itk_grid or volume.layout.grid
    centre = (np.array(grid.shape) - 1) / 2
    centre[volume.axis] = request.slices[0]
    world_axis = int(np.abs(grid.directions[:, volume.axis]).argmax())
    position_mm = (grid.matrix @ [*centre, 1])[world_axis]
    return f"{request.name}: {slices_in_words(request.slices)} ({'RAS'[world_axis]} {position_mm:.1f} mm)"
