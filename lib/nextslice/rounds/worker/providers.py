"""The table of providers: how each array that strategies can need is made."""

import hashlib

import numpy as np

from nextslice.durable import replacing
from nextslice.model.scoring import appearance, embedding
from nextslice.model.scoring.forward import MEASURES
from nextslice.model.scoring.neighbours import nearest
from nextslice.rounds.worker.scoring import Provider, ScoringPass
from nextslice.strategies import Pool
from nextslice.strategies.base import COMPARED_WITH_LABELLED
from nextslice.strategies.steps import highest


def _measures(scoring: ScoringPass, names: frozenset[str]) -> None:
    """All that comes from the study's network, in one run of it over each slice."""
    scoring.arrays |= scoring.measurer.score(scoring.slices.open, names, scoring.progress)
    if "class_entropy" in names:
        scoring.arrays["class_entropy"][:, 1:] *= [each.has_example for each in scoring.measurer.model.card.classes]
    compared = names & COMPARED_WITH_LABELLED
    if "umap" in scoring.context.job.arrays:
        compared |= {"sketch"}
    labelled = scoring.measurer.score(scoring.slices.labelled, compared, scoring.progress)
    scoring.labelled_sketches = labelled.pop("sketch", None)
    scoring.labelled |= labelled


def _pca(scoring: ScoringPass, names: frozenset[str]) -> None:
    scoring.arrays["pca"] = embedding.pca(scoring.arrays["sketch"], seed=scoring.seed, device=scoring.device)


def _pixels(scoring: ScoringPass, names: frozenset[str]) -> None:
    """Each slice's own pixels, and its distance to the nearest labelled slice."""
    is_open = scoring.slices.is_open
    pixels = appearance.pixels([scoring.context.slices[at] for at in scoring.slices.all], scoring.progress)
    scoring.arrays["pixels"] = pixels[is_open]
    if is_open.all():
        scoring.arrays["pixel_distance"] = np.full(len(pixels), np.inf)
    else:
        _, distances = nearest(pixels[is_open], pixels[~is_open], 1, scoring.device)
        scoring.arrays["pixel_distance"] = distances[:, 0]


def _imagenet_map(scoring: ScoringPass, names: frozenset[str]) -> None:
    """Fitted once on labelled and unlabelled slices alike, and again only when the pool changes."""
    setup = scoring.context.setup
    settings = setup.settings
    prepared = scoring.context.slices
    inputs = repr((prepared.plan, settings.seed, settings.imagenet_weights, scoring.slices.all))
    path = setup.state / "cache" / f"imagenet-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        images = [prepared[at] for at in scoring.slices.all]
        features = appearance.imagenet(images, settings.imagenet_weights, scoring.device, scoring.progress)
        with replacing(path) as temporary:
            np.save(temporary, embedding.umap(features, seed=settings.seed, device=scoring.device))
    scoring.arrays["imagenet_umap"] = np.load(path)[scoring.slices.is_open]


def _candidate_map(scoring: ScoringPass, names: frozenset[str]) -> None:
    """Fitted on the most uncertain slices alone. The others have no place on it."""
    setup = scoring.context.setup
    settings = setup.settings
    slices = scoring.slices.open
    pool = Pool(len(slices), candidates_per_pick=setup.recipe.candidates_per_pick)
    rows = highest(scoring.arrays["entropy"], pool.candidates_for(settings.batch_size))
    images = [scoring.context.slices[slices[row]] for row in rows]
    features = appearance.imagenet(images, settings.imagenet_weights, scoring.device, scoring.progress)
    points = np.full((len(slices), 2), np.nan, np.float32)
    points[rows] = embedding.umap(features, seed=settings.seed, device=scoring.device)
    scoring.arrays["candidate_umap"] = points


def _map(scoring: ScoringPass, names: frozenset[str]) -> None:
    """Fitted on the open slices. The labelled ones are then placed among their neighbours."""
    sketches = scoring.arrays["sketch"]
    points = embedding.umap(sketches, seed=scoring.seed, device=scoring.device)
    scoring.arrays["umap"] = points
    if scoring.labelled_sketches is not None:
        located = embedding.locate(scoring.labelled_sketches, sketches, points, scoring.device).tolist()
        scoring.placed = {at: (x, y) for at, (x, y) in zip(scoring.slices.labelled, located, strict=True)}


PROVIDERS = (
    Provider("forward", MEASURES.keys(), _measures),
    Provider("pca", {"pca"}, _pca, inputs={"sketch"}),
    Provider("pixels", {"pixels", "pixel_distance"}, _pixels),
    Provider("imagenet", {"imagenet_umap"}, _imagenet_map, may_fail=True),
    Provider("imagenet", {"candidate_umap"}, _candidate_map, inputs={"entropy"}, may_fail=True),
    Provider("umap", {"umap"}, _map, inputs={"sketch"}),
)
