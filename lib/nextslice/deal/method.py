"""DEAL as the server sees it."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from nextslice.arrays import Floats, Mask
from nextslice.dataset.cases import Dataset, Screening, SliceId
from nextslice.dataset.settings import Settings
from nextslice.deal.frame_classes import FrameClasses
from nextslice.deal.gate import GATE
from nextslice.deal.image_classes import ImageClasses
from nextslice.deal.judged_classes import FROM_SHEETS
from nextslice.deal.maps import DECODERS, DealMaps
from nextslice.deal.recipe import deal_recipe, segmenter_recipe
from nextslice.deal.runner import DealRunner
from nextslice.deal.serving import GatedServing
from nextslice.deal.settings import DealSettings
from nextslice.deal.stages import Stages, decoders_path
from nextslice.deal.weak_labels import WeakLabels
from nextslice.images.image import Image
from nextslice.labels.labels import LabelView
from nextslice.labels.store import Store
from nextslice.model.inference.model import Model
from nextslice.model.training.recipes import Recipe
from nextslice.rounds.messages import Setup
from nextslice.rounds.method import Method, Scoring, Stage
from nextslice.rounds.records import Round
from nextslice.rounds.serving import Serving
from nextslice.rounds.state import RoundState

OWN_SCORINGS = {
    "model-divergence": ("Each frame's entropy, times how much the three decoders disagree", {"model_divergence"}),
    "cam-divergence": ("How far each frame's predictions are from its CAMs", {"cam_divergence", "campus"}),
    "cam-dice": ("How far each frame's prediction is from its CAM", {"cam_dice"}),
    "vaal": ("How much each frame looks like the labelled ones to VAAL's discriminator", {"looks_labelled"}),
    "gcn": ("A graph network's confidence that each frame is labelled", {"gcn_confidence", "gcn_hidden"}),
    "ggs": ("Each frame's place in an autoencoder's latent space", {"latent", "latent_step"}),
    "features": ("Each frame's encoder features", {"features"}),
}


class Deal(Method):
    """Learns from a table of image-level classes first, and then from the masks that it asks for."""

    SETTINGS: ClassVar[type[Settings]] = DealSettings
    STAGES: ClassVar[dict[str, Stage]] = Method.STAGES | {
        "classifier": Stage("Training the classifier", 5, 20),
        "features": Stage("Learning where the finding is", 20, 35),
        "cams": Stage("Making CAMs", 35, 50),
        "pseudo labels": Stage("Choosing pseudo labels", 50, 55),
        "training": Stage("Training", 55, 85),
        "decoders": Stage("Training the coarse and fine decoders", 85, 95),
        "scoring": Stage("Scoring", 95, 99),
    }
    SCORINGS: ClassVar[dict[str, Scoring]] = Method.SCORINGS | {
        name: Scoring(description, frozenset(needs)) for name, (description, needs) in OWN_SCORINGS.items()
    }
    RECORDED_SCORES: ClassVar[tuple[str, ...]] = (
        *Method.RECORDED_SCORES,
        "model_divergence",
        "cam_divergence",
        "campus",
    )
    ALWAYS_LISTED: ClassVar[tuple[str, ...]] = ("pseudo_label",)
    EXTRAS: ClassVar[tuple[str, ...]] = (GATE,)
    NEEDS_WHOLE_POOL: ClassVar[bool] = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert isinstance(settings, DealSettings)
        self._own = settings
        self._deal = deal_recipe(settings, gpu=False)  # the device changes only how long its side networks train
        self._has_cams = self._deal.weak_labels != "never"
        # One round is on CAMs, and a second with pseudo labels.
        rounds_without_masks = (2 if self._deal.pseudo_labels else 1) if self._has_cams else 0
        self._frame_classes = FrameClasses(settings.classes, settings.targets, rounds_without_masks)
        self._maps = DealMaps(settings.imagenet_weights)

    def recipe(self, *, gpu: bool) -> Recipe:
        return segmenter_recipe(self._own, gpu=gpu)

    def screen(self, dataset: Dataset, labels: LabelView) -> Screening:
        # The table keeps its word for the target when the class is renamed.
        target = (labels.classes.configured or labels.classes.ids)[0]
        if self._own.classes == FROM_SHEETS:
            return self._frame_classes.as_judged(dataset, labels, target)
        return self._frame_classes.of(dataset, target)

    def serving(self, model: Model, values: Sequence[int], store: Store) -> Serving:
        return GatedServing(model, values, lambda: ImageClasses.from_facts(store.screening.facts))

    @classmethod
    def stored_serving(cls, model: Model, values: Sequence[int] | None, round_folder: Path | None) -> Serving:
        classes = ImageClasses.read(round_folder) if round_folder else ImageClasses()
        return GatedServing(model, values, lambda: classes)

    def in_words(self, record: Round) -> str:
        weak = WeakLabels.of(record)
        return f"It also had {weak.cams} CAM(s) and {weak.pseudo_labels} pseudo label(s)." if weak else ""

    def runner(self, setup: Setup) -> DealRunner:
        return DealRunner(setup, deal_recipe(self._own, gpu=setup.device.startswith("cuda")))

    @property
    def other_models(self) -> dict[str, str]:
        return {"cam": "The class activation map, cut at the standard threshold"} if self._has_cams else {}

    def other_mask(self, name: str, store: Store, state: RoundState, image: Image) -> Mask:
        return self._maps.cam_mask(store.folder, state, image)

    def overlays(self, state: RoundState) -> dict[str, str]:
        if not (state.predictor and state.model_path):
            return {}
        decoders = DECODERS if decoders_path(state.model_path).exists() else ("standard",)
        cam = {"cam": "CAM"} if WeakLabels.of(state.record) else {}
        return cam | {name: name.capitalize() for name in decoders}

    def overlay(self, kind: str, store: Store, state: RoundState, image: Image) -> Floats:
        if kind == "cam":
            return self._maps.cam(store.folder, state, image)
        return self._maps.probability(state, image, kind) if kind in DECODERS else self._has_no(kind)

    def pseudo_labelled(self, store: Store, state: RoundState) -> list[str]:
        weak = WeakLabels.of(state.record)
        if not (weak and self._deal.pseudo_labels):
            return []
        keys = Stages(store.folder, weak.stages).keys(self._deal.pseudo_stage) or []
        return [
            key for key in keys if key in store.dataset.by_key and not store.labels.index.is_closed(SliceId(key, 0))
        ]
