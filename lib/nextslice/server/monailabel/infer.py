"""Inference."""

from pathlib import Path

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from nextslice.errors import UserError
from nextslice.images.formats.files import read_file
from nextslice.images.masks.guide import GUIDE, framed
from nextslice.server.monailabel.clicks import prepare_for_viewer
from nextslice.server.params import InferParams
from nextslice.server.replies import Inferred, Json
from nextslice.server.transfer import mask_file
from nextslice.study import Study

DESCRIPTION = "The newest model's prediction, with confirmed slices and drafts laid over it"
MAX_VALUE = 255


class Segmentation(InferTask):
    """The study's segmenter, or with `model` one of its method's other models."""

    def __init__(self, study: Study, model: str | None = None) -> None:
        super().__init__(
            type=InferType.SEGMENTATION,
            labels={},
            dimension=3,
            description=study.model.others[model] if model else DESCRIPTION,
            config={"frame_requested_slices": True, "consecutive_values": True},  # Slicer sends these with each call
        )
        self._study, self._model = study, model

    def info(self) -> Json:
        legend = self._study.classes.current.legend
        return Json(super().info(), labels=dict(zip(legend.names, legend.values, strict=True)))

    def is_valid(self) -> bool:
        """It is valid even with no model, as inference is how earlier work reaches a viewer."""
        return True

    def __call__(self, request: Json) -> tuple[str, Json]:
        path, about = self.run(request["image"], InferParams.parse(request))
        return str(path), about.model_dump(exclude_unset=True)

    def run(
        self, image: str | Path, params: InferParams, *, shown_as: str = "The image", user: str | None = None
    ) -> tuple[Path, Inferred]:
        """Write a mask to a new file, which the caller deletes.

        Args:
            image: An id, or the `Path` of an upload. JSON cannot hold a `Path`, so no client can name one.
        """
        study, requested = self._study, None
        if isinstance(image, Path):
            try:
                upload = read_file(image)
                layout, axis = upload.layout, upload.layout.grid.slicing_axis(study.settings.plane)
                shown = study.model.segment(upload, axis, embed=params.embed, model=self._model)
            except UserError as error:
                raise type(error)(f"{shown_as} cannot be segmented: {error}.") from error
        else:
            ref = study.images.find(image)
            layout, axis = ref.volume.layout, ref.volume.axis
            requested = (
                ref.assignment.slices if ref.assignment and not ref.is_for_signing and ref.volume.slices > 1 else None
            )
            shown = study.masks.of_volume(ref, person=user or params.client_id, model=self._model)
            if params.frame_requested_slices:  # as 3D Slicer does
                prepare_for_viewer(study, ref)

        legend = shown.classes.legend
        mask = shown.mask if params.consecutive_values else shown.classes.with_values(shown.mask)
        values = range(1, len(legend.names) + 1) if params.consecutive_values else legend.values
        names = dict(zip(legend.names, values, strict=True))
        if (
            params.frame_requested_slices
            and params.result_extension == ".nrrd"
            and requested
            and max(values) < MAX_VALUE
        ):
            names[GUIDE] = max(values) + 1
            mask, layout = framed(mask, layout, axis=axis, slices=requested, value=names[GUIDE])
        about = Inferred(round=shown.round, axis=axis, version=shown.version, label_names=names)
        if found := shown.embedded:
            about = about.model_copy(update={"entropy": found.entropy.tolist(), "embedding": found.points.tolist()})
        return mask_file(study.folder, mask, layout, params.result_extension), about
