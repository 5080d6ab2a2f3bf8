"""MONAI Label's own epistemic scoring, as shipped, around one of our networks."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from monai.inferers import Inferer, SliceInferer
from monai.transforms import Activationsd, LoadImaged, NormalizeIntensityd, Resized
from monailabel.datastore.local import LocalDatastore
from monailabel.interfaces.tasks.infer_v2 import InferType
from monailabel.tasks.infer.basic_infer import BasicInferTask
from monailabel.tasks.scoring.epistemic_v2 import EpistemicScoring

from nextslice.benchmark.cases import Case
from nextslice.model.inference.model import Model
from nextslice.model.networks.devices import prediction_batch
from nextslice.offline.export.bundle import Logits


class Task(BasicInferTask):
    """MONAI Label's task, given our network, grid and batch size, so that only the method differs."""

    def __init__(self, model: Model) -> None:
        network = Logits(model.network.for_inference())
        super().__init__(None, network, InferType.SEGMENTATION, model.card.classes, 3, "", skip_writer=True)
        self._size, self._device = model.card.plan.size, model.network.device

    def pre_transforms(self, data: Any = None) -> Sequence[Callable[..., Any]]:
        load = LoadImaged("image", ensure_channel_first=True)
        return [load, NormalizeIntensityd("image"), Resized("image", (*self._size, -1))]

    def inferer(self, data: Any = None) -> Inferer:
        return SliceInferer(
            roi_size=self._size, sw_batch_size=prediction_batch(self._size, self._device), spatial_dim=2
        )

    def post_transforms(self, data: Any = None) -> Sequence[Callable[..., Any]]:
        return [Activationsd("pred", softmax=True)]


def epistemic_scoring(model: Model, cases: Sequence[Case], folder: Path) -> Callable[[], None]:
    """Return a call that scores once, with five passes. The volumes must be sliced along their last axis."""
    for case in cases:
        shutil.copy(case.image.paths[0], folder)
    datastore, scoring = LocalDatastore(str(folder)), EpistemicScoring(Task(model))

    def score() -> None:
        summary = scoring({"device": model.network.device.type, "max_workers": 1}, datastore)
        assert summary["executed"] == len(cases), summary

    return score
