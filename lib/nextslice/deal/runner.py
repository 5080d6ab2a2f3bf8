"""A round of the DEAL recipe: the stages that are still missing, the segmenter, and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nextslice.arrays import Array
from nextslice.dataset.cases import SliceId
from nextslice.deal import campus
from nextslice.deal.classifier import Classifier
from nextslice.deal.discrepancy import Decoders, separable, train_decoders
from nextslice.deal.field_of_view import common_field_of_view
from nextslice.deal.first_stages import with_cams
from nextslice.deal.frames import STANDARD, Frame, WeakLabelDataset
from nextslice.deal.image_classes import ImageClasses
from nextslice.deal.measures import ThreeDecoders, measure
from nextslice.deal.recipe import DealRecipe
from nextslice.deal.scoring import add_scores
from nextslice.deal.stages import Stages, decoders_path
from nextslice.deal.weak_labels import FIELD, WeakLabels
from nextslice.errors import UserError
from nextslice.labels.classes import ClassList
from nextslice.model.inference.model import Model
from nextslice.model.inference.plan import Plan
from nextslice.model.networks import weights
from nextslice.model.networks.devices import CPU, prediction_batch
from nextslice.model.training.examples import in_batches
from nextslice.model.training.planning import Evidence
from nextslice.model.training.recipes import Recipe
from nextslice.rounds.messages import Setup
from nextslice.rounds.worker.context import RoundContext
from nextslice.rounds.worker.design import Designer, Start
from nextslice.rounds.worker.examples import TrainingSet
from nextslice.rounds.worker.runner import RoundRunner
from nextslice.rounds.worker.scoring import Provider, ScoringPass
from nextslice.strategies.base import METHOD_ARRAYS


@dataclass(frozen=True)
class _LabelledFrames:
    frames: dict[str, Frame]
    stages: Stages | None


class _FrameDesigner(Designer):
    def start(self, previous: Model | None, evidence: Evidence, classes: ClassList) -> Start:
        """Both of the recipe's networks are pretrained, so there is no trial: the settings choose between them."""
        recipe = self._setup.recipe.pretrained or self._setup.recipe
        old = previous.card.architecture if previous else None
        if previous and old and old.network == recipe.architecture.network and self._recipes_of(old):
            return replace(self._continued(previous, evidence, classes), rival=None)
        return self._new(recipe, evidence, classes, "as it has few masks or none to learn from")

    def plan(self, evidence: Evidence, recipe: Recipe) -> Plan:
        return Plan.of_frames(evidence.intensities, side=recipe.max_size, has_scans=evidence.has_scans)


class DealRunner(RoundRunner):
    """Trains on CAMs, pseudo labels and masks, and adds DEAL's own scores to the usual ones."""

    DESIGNER = _FrameDesigner

    def __init__(self, setup: Setup, deal: DealRecipe) -> None:
        super().__init__(setup)
        self._deal = deal

    @property
    def providers(self) -> Sequence[Provider]:
        return (*super().providers, Provider("deal", METHOD_ARRAYS, self._add_scores))

    def training_set(self, context: RoundContext, model: Model, *, is_new: bool) -> TrainingSet:
        labelled_frames = self._labelled_frames(context)
        stages = labelled_frames.stages
        if stages and self._deal.pseudo_labels and not is_new and stages.keys(self._deal.pseudo_stage) is None:
            self._pseudo_label(context, model, stages, labelled_frames.frames)
            labelled_frames = self._labelled_frames(context)
        frames = [frame for key, frame in labelled_frames.frames.items() if _may_teach(context, key)]
        if not any(frame.mask or frame.cam is not None for frame in frames):
            raise UserError("There is neither a CAM nor a confirmed mask to learn from.")
        needs_classifier = self._deal.gate or self.setup.recipe.augmentation
        classifier = Classifier.load(stages.classifier, CPU) if stages and needs_classifier else None
        field = None
        if self.setup.recipe.augmentation:
            images = [frame.image for frame in frames]
            field = classifier.field[0, 0].bool() if classifier else common_field_of_view(images, context.slices.plan)
        examples = WeakLabelDataset(frames, self._deal, field, self._rng(context))
        shows_target = any(any(frame.mask.values) if frame.mask else frame.cam is not None for frame in frames)
        weak = None
        if stages:
            pseudo = sum(frame.pseudo is not None and not frame.mask for frame in frames)
            with_cam = sum(frame.cam is not None and not frame.mask for frame in frames)
            weak = WeakLabels(stages=stages.name, cams=with_cam - pseudo, pseudo_labels=pseudo)
            in_use = WeakLabels.of(context.job.previous)
            stages.remove_others(but=in_use.stages if in_use else None)
        ImageClasses.from_facts(context.job.facts).write(self.rounds.folder(context.job.round))
        ImageClasses.remove_from(self.rounds.folder(context.job.round - 2))  # the last round's are still in use
        gate = classifier.as_gate if classifier and self._deal.gate else None
        return TrainingSet(
            examples,
            masks=sum(bool(frame.mask) for frame in frames),
            shown_classes={1} if shows_target else set(),
            notes={FIELD: weak.model_dump() if weak else None},
            extras=gate.as_extras() if gate else {},
            cases=[key for key in labelled_frames.frames if _may_teach(context, key)],
            passed_share=gate.passed_share([frame.image for frame in frames if frame.is_target]) if gate else 1,
        )

    def _add_scores(self, scoring: ScoringPass, names: frozenset[str]) -> None:
        context = scoring.context
        frames = self._labelled_frames(context).frames
        decoders = partial(self._decoders, context, scoring.measurer.model, context.job.round, frames)
        add_scores(scoring, names, frames, recipe=self._deal, decoders=decoders, rng=self._rng(context))

    def _rng(self, context: RoundContext) -> np.random.Generator:
        return np.random.default_rng([self.setup.settings.seed, context.job.round, 1])

    def _labelled_frames(self, context: RoundContext) -> _LabelledFrames:
        """Every frame that has a class or a mask, in the pool's order, with the best label there is for it."""
        split = context.split
        known = ImageClasses.from_facts(context.job.facts)
        classes = known.of
        keys = [key for key in split.dataset.by_key if key in context.slices and not split.is_reserved(key)]
        images = {key: context.slices[SliceId(key, 0)] for key in keys}
        masks = {
            at.key: example
            for at, example in self.examples.of(context, "training").items()
            # A glance says no more than a table does.
            if at.slice == 0 and (context.labels.index.supervision(at).is_exact or not known.is_empty(at.key))
        }
        stages = None
        maps: dict[str, Array] = {}
        pseudo: dict[str, Array] = {}
        if self._deal.weak_labels != "never":
            classified = {key: images[key] for key in keys if key in classes and _may_teach(context, key)}
            stages = with_cams(self._deal, context, classified)
            maps = stages.read("cams") or {}
            pseudo = (stages.read(self._deal.pseudo_stage) if self._deal.pseudo_labels else None) or {}
        frames = {
            key: Frame(
                image,
                is_target=known.shows_target(key),
                mask=masks[key].target if key in masks else None,
                pseudo=pseudo.get(key),
                cam=maps.get(key),
            )
            for key, image in images.items()
            if key in masks or (key in classes and not split.label_index.of(key).skipped)
        }
        return _LabelledFrames(frames, stages)

    def _pseudo_label(self, context: RoundContext, model: Model, stages: Stages, frames: dict[str, Frame]) -> None:
        """Have the last round's model label the frames that CAMPUS chooses. That is done once for a classifier."""
        keys = [key for key, frame in frames.items() if frame.is_target and not frame.mask]
        segmenter = separable(model.network).for_inference()
        plan = context.slices.plan
        if keys:
            decoders = self._decoders(context, model, context.job.round - 1, frames)
            measures = measure(
                segmenter, decoders, [frames[key] for key in keys], partial(context.report_progress, "pseudo labels")
            )
            keys = [keys[row] for row in campus.pseudo_labelled(measures, self._deal.ablation)]
        batches = in_batches([frames[key].image for key in keys], prediction_batch(plan.size, self.device), self.device)
        masks = (ThreeDecoders(segmenter, None)(batch)[0][:, STANDARD] > 0.5 for batch in batches)
        stages.write(self._deal.pseudo_stage, keys, plan.size, masks)

    def _decoders(self, context: RoundContext, model: Model, number: int, frames: dict[str, Frame]) -> Decoders | None:
        """Those of round `number`, whose model this is. They are trained when they are first needed."""
        if self._deal.ablation == "discrepancy":
            return None
        path = decoders_path(self.rounds.model_path(number))
        segmenter = separable(model.network).for_inference()
        if path.exists():
            return Decoders.load(path, segmenter)
        rng = self._rng(context)
        progress = context.progress_of("decoders")
        teaching = [frame for key, frame in frames.items() if _may_teach(context, key)]
        drawn = WeakLabelDataset(teaching, self._deal, None, rng).frames
        steps = self._deal.discrepancy_steps
        decoders = train_decoders(segmenter, drawn, self.setup.recipe, steps=steps, rng=rng, progress=progress)
        weights.write(path, model.card, decoders.state_dict())
        return decoders


def _may_teach(context: RoundContext, key: str) -> bool:
    """A test case's class is kept from every model, as its mask is."""
    return context.split.may_learn_from(key)
