"""Inference."""

from pathlib import Path

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from nextslice.arrays import Mask
from nextslice.errors import ConflictError, UserError
from nextslice.images.formats import OWN_MASK_SUFFIX, read_file, write_mask
from nextslice.images.image import Layout
from nextslice.loop.study import Study
from nextslice.server.datastore import Json
from nextslice.server.params import InferParams
from nextslice.server.transfer import scratch_file


class Segmentation(InferTask):
    def __init__(self, study: Study) -> None:
        super().__init__(
            type=InferType.SEGMENTATION,
            labels={name: value for value, name in enumerate(study.classes, 1)},
            dimension=3,
            description="The newest model's prediction, with confirmed slices and drafts laid over it",
        )
        self._study = study

    def is_valid(self) -> bool:
        """Even with no model, as inference is how earlier work reaches a viewer."""
        return True

    def __call__(self, request: Json) -> tuple[str, Json]:
        """`image` is an id, or the `Path` of an upload. JSON cannot hold a `Path`, so no client can name one."""
        params, image = InferParams.parse(request), request["image"]
        if isinstance(image, Path):
            try:
                mask, layout, about = self._of_upload(image, embed=params.embed)
            except UserError as error:
                raise type(error)(f"{request['shown_as']} cannot be segmented: {error}.") from error
        else:
            subject = self._study.store.find(image)
            shown = self._study.show(subject)
            mask, layout = shown.mask, subject.volume.layout
            about = {"round": shown.round, "axis": subject.volume.axis}
        path = scratch_file(self._study.store.folder, params.result_extension or OWN_MASK_SUFFIX[layout.format])
        write_mask(path, mask, layout)
        return str(path), about | {"label_names": self.labels}

    def _of_upload(self, path: Path, *, embed: bool) -> tuple[Mask, Layout, Json]:
        image, learner = read_file(path), self._study.learner
        predictor, ranking = learner.predictor, learner.dispatcher.ranking
        if predictor is None:
            raise ConflictError("there is no model yet; label a batch of slices first")
        axis = image.layout.grid.slicing_axis(self._study.settings.plane)
        about: Json = {"round": predictor.number, "axis": axis}
        if embed:
            if ranking.number != predictor.number or not {"umap", "sketch"} <= ranking.scores.arrays.keys():
                raise ConflictError("this round has no map to embed it in; POST /scoring/umap first")
            embedded = predictor.embed(image, axis, ranking.scores)
            about |= {"entropy": embedded.entropy.tolist(), "embedding": embedded.points.tolist()}
        return predictor.of_image(image, axis), image.layout, about
