"""Inference."""

from pathlib import Path

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from nextslice.annotations.store import ImageRef
from nextslice.arrays import Mask
from nextslice.errors import ConflictError, UserError
from nextslice.images.formats import read_file
from nextslice.images.guide import GUIDE, framed
from nextslice.images.image import Layout
from nextslice.server.monailabel.datastore import Json
from nextslice.server.params import InferParams
from nextslice.server.transfer import mask_file
from nextslice.settings import MAX_CLASSES
from nextslice.study.study import Study


class Segmentation(InferTask):
    DESCRIPTION = "The newest model's prediction, with confirmed slices and drafts laid over it"

    def __init__(self, study: Study) -> None:
        super().__init__(
            type=InferType.SEGMENTATION,
            labels={name: value for value, name in enumerate(study.classes, 1)},
            dimension=3,
            description=self.DESCRIPTION,
            config={"frame_requested_slices": True},  # Slicer sends these defaults with each call
        )
        self._study = study

    def is_valid(self) -> bool:
        """Even with no model, as inference is how earlier work reaches a viewer."""
        return True

    def __call__(self, request: Json) -> tuple[str, Json]:
        """`image` is an id, or the `Path` of an upload. JSON cannot hold a `Path`, so no client can name one."""
        params, image, names = InferParams.parse(request), request["image"], dict(self.labels)
        if isinstance(image, Path):
            try:
                mask, layout, about = self._of_upload(image, embed=params.embed)
            except UserError as error:
                raise type(error)(f"{request['shown_as']} cannot be segmented: {error}.") from error
        else:
            ref = self._study.store.find(image)
            mask, layout, about = self._of_ref(ref)
            has_room = ref.volume.slices > 1 and len(names) < MAX_CLASSES
            if params.frame_requested_slices and params.result_extension == ".nrrd" and ref.request and has_room:
                names[GUIDE] = value = len(names) + 1
                mask, layout = framed(mask, layout, axis=ref.volume.axis, slices=ref.request.slices, value=value)
        path = mask_file(self._study.store.folder, mask, layout, params.result_extension)
        return str(path), about | {"label_names": names}

    def _of_ref(self, ref: ImageRef) -> tuple[Mask, Layout, Json]:
        shown = self._study.show(ref)
        return shown.mask, ref.volume.layout, {"round": shown.round, "axis": ref.volume.axis}

    def _of_upload(self, path: Path, *, embed: bool) -> tuple[Mask, Layout, Json]:
        image, learner = read_file(path), self._study.learner
        predictor, selection = learner.predictor, learner.queue.selection
        if predictor is None:
            raise ConflictError("there is no model yet; label a batch of slices first")
        axis = image.layout.grid.slicing_axis(self._study.settings.plane)
        about: Json = {"round": predictor.number, "axis": axis}
        if embed:
            if selection.number != predictor.number or not {"umap", "sketch"} <= selection.scores.arrays.keys():
                raise ConflictError("this round has no map to embed it in; POST /scoring/umap first")
            embedded = predictor.embed(image, axis, selection.scores)
            about |= {"entropy": embedded.entropy.tolist(), "embedding": embedded.points.tolist()}
        return predictor.of_image(image, axis), image.layout, about


class Cam(Segmentation):
    DESCRIPTION = "The classifier's activation map, cut at the standard threshold"

    def _of_ref(self, ref: ImageRef) -> tuple[Mask, Layout, Json]:
        try:
            mask = self._study.deal_maps.cam_mask(ref.on_disk().read())
        except UserError as error:
            raise type(error)(f"{ref.name} has no CAM: {error}.") from error
        return self._study.annotations.show(ref.volume, mask, overlay=False), ref.volume.layout, {"axis": 2}

    def _of_upload(self, path: Path, *, embed: bool) -> tuple[Mask, Layout, Json]:
        image = read_file(path)
        return self._study.deal_maps.cam_mask(image), image.layout, {"axis": 2}
