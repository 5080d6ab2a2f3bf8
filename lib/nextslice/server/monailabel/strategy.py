"""Next Sample."""

import math
from datetime import UTC, datetime

import numpy as np
from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.strategy import Strategy

from nextslice.dataset.cases import Volume
from nextslice.labels.assignments import Assignment, Holder, Purpose
from nextslice.server.params import SampleParams
from nextslice.server.replies import Json, NextSample
from nextslice.server.transfer import download_name, image_suffix, is_converted
from nextslice.study import Study
from nextslice.study.saved import slices_in_words


class SliceStrategy(Strategy):
    """One of the study's strategies."""

    def __init__(self, study: Study, name: str, description: str) -> None:
        super().__init__(description)
        self._study, self._name = study, name

    def info(self) -> Json:
        """Slicer sends the `config` back with each call."""
        return Json(super().info(), config={"download_by_ticket": True})

    def __call__(self, request: Json, datastore: Datastore) -> Json:
        return self.run(SampleParams.parse(request)).model_dump(exclude_none=True)

    def run(self, params: SampleParams, *, user: str | None = None) -> NextSample:
        answer = self._study.assignments.next_sample(self._name, count=params.request_size, holder=Holder(user))
        if isinstance(answer, Assignment):
            return self._sample(answer)
        if answer is None:
            return NextSample()
        return NextSample(
            all_handed_out=True,
            reason="Every unlabelled slice is with an annotator. Unanswered ones return when their lease ends.",
            retry_after_seconds=max(1, math.ceil(answer.retry_after_seconds)),
        )

    def _sample(self, assignment: Assignment) -> NextSample:
        case = self._study.images.find(assignment.id).on_disk()
        converts = is_converted(case, for_request=True)
        # Given a 2D file's path, Slicer would stack it with its numbered neighbours. Without one, it downloads it.
        stands_alone = not converts and case.volume.layout.grid.shape[2] > 1 and case.volume.layout.has_position
        return NextSample(
            id=assignment.id,
            volume=assignment.name,
            axis=case.volume.axis,
            slices=assignment.slices,
            round=assignment.round,
            strategy_used=assignment.strategy,
            reason=assignment.reason,
            expires=datetime.fromtimestamp(assignment.expires, UTC).isoformat(),
            path=str(case.source.paths[0]) if stands_alone else None,
            # Slicer caches a download by this name, so it must change when the voxels do.
            name=download_name(f"{assignment.name}-{assignment.key[:8]}", ".nrrd" if converts else image_suffix(case)),
            # Slicer has no field for a slice, but makes this the volume's title.
            PatientID=_title(assignment, case.volume),
        )


def _title(assignment: Assignment, volume: Volume) -> str:
    """Viewers number slices in their own ways, so the title also gives the first one's place in millimetres."""
    if assignment.purpose is Purpose.SIGN_OFF:
        return f"{assignment.name}: Submit signs the whole case"
    if volume.slices == 1:
        return assignment.name
    grid = volume.layout.itk_grid or volume.layout.grid
    centre = (np.array(grid.shape) - 1) / 2
    centre[volume.axis] = assignment.slices[0]
    world_axis = int(np.abs(grid.directions[:, volume.axis]).argmax())
    position_mm = (grid.matrix @ [*centre, 1])[world_axis]
    return f"{assignment.name}: {slices_in_words(assignment.slices)} ({'RAS'[world_axis]} {position_mm:.1f} mm)"
