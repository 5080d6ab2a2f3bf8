"""A round of the DEAL recipe: the stages that are still missing, the segmenter, and its scores."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nextslice.arrays import Array
from nextslice.dataset.cases import SliceId
from nextslice.deal import campus, gcn, vae
from nextslice.deal.classifier import Classifier
from nextslice.deal.discrepancy import Decoders, separable, train_decoders
from nextslice.deal.field_of_view import common_field_of_view
from nextslice.deal.first_stages import with_cams
from nextslice.deal.frames import STANDARD, Frame, WeakLabelDataset
from nextslice.deal.measures import ThreeDecoders, measure
from nextslice.deal.recipe import DealRecipe
from nextslice.deal.stages import Stages, decoders_path
from nextslice.errors import UserError
from nextslice.labels.classes import ClassList
from nextslice.model.inference.model import Model
from nextslice.model.inference.plan import Plan
from nextslice.model.networks import weights
from nextslice.model.networks.devices import CPU, prediction_batch
from nextslice.model.training.examples import Example, in_batches
from nextslice.model.training.planning import Evidence
from nextslice.model.training.recipes import Recipe
from nextslice.rounds.messages import Setup
from nextslice.rounds.records import WeakLabels
from nextslice.rounds.scores import Scores
from nextslice.rounds.worker.design import Designer, Start
from nextslice.rounds.worker.measurer import Measurer
from nextslice.rounds.worker.pool_scores import PoolScores
from nextslice.rounds.worker.runner import RoundContext, RoundRunner, TrainingSet
from nextslice.strategies.base import WEAK_LABEL_ARRAYS

DIVERGENCES = {"model_divergence", "cam_divergence", "campus"}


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
        return Plan.of_frames(evidence.intensities, side=recipe.max_size)


class DealRunner(RoundRunner):
    """Trains on CAMs, pseudo labels and masks, and adds DEAL's own scores to the usual ones."""

    DESIGNER = _FrameDesigner

    def __init__(self, setup: Setup, deal: DealRecipe) -> None:
        super().__init__(setup)
        self._deal = deal

    def training_set(self, context: RoundContext, model: Model, *, is_new: bool) -> TrainingSet:
        labelled_frames = self._labelled_frames(context)
        stages = labelled_frames.stages
        if stages and self._deal.pseudo_labels and not is_new and stages.keys(self._deal.pseudo_stage) is None:
            self._pseudo_label(context, model, stages, labelled_frames.frames)
            labelled_frames = self._labelled_frames(context)
        frames = list(labelled_frames.frames.values())
        if not any(frame.mask or frame.cam is not None for frame in frames):
            raise UserError("There is neither a CAM nor a confirmed mask to learn from.")
        needs_classifier = self._deal.gate or self.setup.recipe.augmentation
        classifier = Classifier.load(stages.classifier, CPU) if stages and needs_classifier else None
        field = None
        if self.setup.recipe.augmentation:
            images, plan = [frame.image for frame in frames], context.slices.plan
            field = classifier.field[0, 0].bool() if classifier else common_field_of_view(images, plan)
        examples = WeakLabelDataset(frames, self._deal, field, self._rng(context))
        weak, gate = None, classifier.as_gate if classifier and self._deal.gate else None
        shown = (
            {1} if any(any(frame.mask.values) if frame.mask else frame.cam is not None for frame in frames) else set()
        )
        if stages:
            pseudo = sum(frame.pseudo is not None and not frame.mask for frame in frames)
            with_cam = sum(frame.cam is not None and not frame.mask for frame in frames)
            weak = WeakLabels(stages=stages.name, cams=with_cam - pseudo, pseudo_labels=pseudo)
            in_use = context.job.previous.weak_labels if context.job.previous else None
            stages.remove_others(but=in_use.stages if in_use else None)
        return TrainingSet(examples, sum(bool(frame.mask) for frame in frames), shown, weak, gate)

    def score(self, context: RoundContext, measurer: Measurer) -> PoolScores:
        model, needs = measurer.model, context.job.needs & WEAK_LABEL_ARRAYS
        found = super().score(
            replace(context, job=context.job.model_copy(update={"needs": context.job.needs - needs})), measurer
        )
        frames = self._labelled_frames(context).frames if needs else {}
        keys = [key for key, frame in frames.items() if frame.is_target and not frame.mask]
        if not keys:
            return found

        started, segmenter = time.perf_counter(), separable(model.network).for_inference()
        progress = partial(context.report_progress, "scoring")
        unlabelled, labelled = [frames[key] for key in keys], [frame for frame in frames.values() if frame.mask]
        is_open = np.arange(len(unlabelled) + len(labelled)) < len(unlabelled)
        arrays: dict[str, Array] = {"pseudo_label": np.array([frame.pseudo is not None for frame in unlabelled])}
        of_all: dict[str, Array] = {}
        steps, rng = self._deal.baseline_steps, self._rng(context)

        if needs & {*DIVERGENCES, "cam_dice", "features", "gcn_confidence", "gcn_hidden"}:
            decoders = self._decoders(context, model, context.job.round, frames) if needs & DIVERGENCES else None
            measures = measure(segmenter, decoders, unlabelled + labelled, progress)
            arrays["cam_dice"], of_all["features"] = measures.to_label[is_open, STANDARD], measures.features
        if needs & DIVERGENCES:
            scores = campus.Campus.of(measures, self._deal.ablation)
            arrays["model_divergence"], arrays["campus"] = (
                scores.model_divergence[is_open],
                scores.ground_truth[is_open],
            )
            arrays["cam_divergence"] = scores.cam_divergence[is_open]
        if needs & {"gcn_confidence", "gcn_hidden"}:
            graph = gcn.graph_scores(measures.features, ~is_open, steps=steps, seed=int(rng.integers(2**31)))
            of_all["gcn_confidence"], of_all["gcn_hidden"] = graph
        images = [frame.image for frame in unlabelled]
        if "looks_labelled" in needs:
            known = [frame.image for frame in labelled]
            logits = vae.looks_labelled(images, known, steps=steps, rng=rng, device=self.device, progress=progress)
            of_all["looks_labelled"] = np.pad(logits, (0, len(labelled)))
        if needs & {"latent", "latent_step"}:
            examples, loss = [Example(f.image, f.label(STANDARD)) for f in labelled], self.setup.recipe.loss
            latent, moves = vae.gradient_steps(
                segmenter, images, examples, loss=loss, steps=steps, rng=rng, progress=progress
            )
            of_all["latent"] = np.concatenate([latent, moves[:, 0]])
            of_all["latent_step"] = np.concatenate([np.zeros_like(latent), moves[:, 1] - moves[:, 0]])

        arrays |= {name: rows[is_open] for name, rows in of_all.items()}
        merged = Scores(
            [SliceId(key, 0) for key in keys],
            found.scores.arrays | arrays,
            found.scores.labelled | {name: rows[~is_open] for name, rows in of_all.items()},
        )
        return replace(found, scores=merged, seconds=found.seconds | {"deal": time.perf_counter() - started})

    def _rng(self, context: RoundContext) -> np.random.Generator:
        return np.random.default_rng([self.setup.settings.seed, context.job.round, 1])

    def _labelled_frames(self, context: RoundContext) -> _LabelledFrames:
        """Every frame that has a class or a mask, in the pool's order, with the best label there is for it."""
        split, classes = context.split, context.job.image_classes.of
        keys = [key for key in split.dataset.by_key if key in context.slices and not split.is_reserved(key)]
        images = {key: context.slices[SliceId(key, 0)] for key in keys}
        masks = {at.key: example for at, example in self.examples(context, "training").items() if at.slice == 0}
        stages, maps, pseudo = None, {}, {}
        if self._deal.weak_labels != "never":
            stages = with_cams(self.setup, self._deal, context, {key: images[key] for key in keys if key in classes})
            maps = stages.read("cams") or {}
            pseudo = (stages.read(self._deal.pseudo_stage) if self._deal.pseudo_labels else None) or {}
        frames = {
            key: Frame(
                image,
                is_target=classes.get(key) == context.job.image_classes.target,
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
        segmenter, plan = separable(model.network).for_inference(), context.slices.plan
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
        path, segmenter = decoders_path(self.rounds.model_path(number)), separable(model.network).for_inference()
        if path.exists():
            return Decoders.load(path, segmenter)
        rng, progress = self._rng(context), partial(context.report_progress, "decoders")
        drawn = WeakLabelDataset(list(frames.values()), self._deal, None, rng).frames
        steps = self._deal.discrepancy_steps
        decoders = train_decoders(segmenter, drawn, self.setup.recipe, steps=steps, rng=rng, progress=progress)
        weights.write(path, model.card, decoders.state_dict())
        return decoders
