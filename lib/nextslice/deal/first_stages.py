"""From frames and their classes to a classifier and CAMs. Only the stages that are still missing are made."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import torch

from nextslice.arrays import Array
from nextslice.deal.cams import CamMaker
from nextslice.deal.classifier import Classifier, ClassifierCard, train_classifier
from nextslice.deal.feature_maps import FeatureMaps
from nextslice.deal.image_classes import ImageClasses
from nextslice.deal.recipe import DealRecipe
from nextslice.deal.stages import Stages
from nextslice.errors import UserError
from nextslice.model.networks import weights
from nextslice.model.networks.devices import Progress, prediction_batch
from nextslice.model.training.examples import in_batches
from nextslice.rounds.worker.context import RoundContext


def with_cams(recipe: DealRecipe, context: RoundContext, images: Mapping[str, Array]) -> Stages:
    """Return the folder of these frames' classifier, once it holds their CAMs."""
    setup = context.setup
    settings = setup.settings
    device = torch.device(setup.device)
    known = ImageClasses.from_facts(context.job.facts)
    target = known.target
    classes = {key: known.of[key] for key in images}
    targets = [key for key, name in classes.items() if name == target]
    others = set(classes.values()) - {target}
    if not (targets and others):
        raise UserError(f"A classifier needs frames both with and without {target}, and has only one kind.")
    from_features = recipe.cams.scaling == "features"
    card = ClassifierCard(
        recipe=recipe.cams,
        plan=context.slices.plan,
        classes=(target, *sorted(others)),
        holds_back=recipe.gate or from_features,  # those CAMs lose nothing by it, and stay when the gate is switched
    )
    stages = Stages.of(setup.state, card, classes, settings.seed)
    if stages.keys("cams") is not None:
        return stages

    def patches_of(key: str) -> Array:
        case = context.split.dataset.by_key[key]
        return context.features.of(case, 0).over_whole(case.volume.slicing.shape)

    if not stages.classifier.exists():
        trained = train_classifier(
            card,
            list(images.values()),
            list(classes.values()),
            imagenet_weights=settings.imagenet_weights,
            seed=settings.seed,
            device=device,
            progress=context.progress_of("classifier"),
        )
        weights.write(stages.classifier, trained.card, trained.state_dict())
    if from_features and not stages.heads.exists():
        classifier = Classifier.load(stages.classifier, device)
        features = FeatureMaps(card.plan, classifier.field)
        is_target = np.array([name == target for name in classes.values()])
        rng = np.random.default_rng(settings.seed)
        keys = list(images)
        progress = context.progress_of("features")
        features.fit(list(images.values()), lambda row: patches_of(keys[row]), is_target, rng, progress)
        weights.write(stages.heads, card, features.heads.state_dict())
        cams = CamMaker(classifier, features)
    else:
        cams = CamMaker.load(stages, device)
    levels = _levels(cams, [images[key] for key in targets], map(patches_of, targets), context.progress_of("cams"))
    stages.write("cams", targets, card.plan.size, levels)
    return stages


def _levels(
    cams: CamMaker, images: list[Array], patches: Iterator[Array], progress: Progress
) -> Iterator[torch.Tensor]:
    """Yield, in batches, how many of the recipe's thresholds each pixel is above."""
    card, device = cams.classifier.card, cams.classifier.device
    size, thresholds = prediction_batch(card.plan.size, device), torch.tensor(card.recipe.thresholds, device=device)
    for number, batch in enumerate(in_batches(images, size, device)):
        progress(number * size, len(images))
        yield torch.bucketize(cams(batch, islice(patches, len(batch))), thresholds)
