"""Maps of the pool by its frozen features, which owe nothing to the study's model."""

import hashlib
from collections.abc import Sequence

import numpy as np

from nextslice.arrays import Array, Floats, Indices
from nextslice.dataset.cases import SliceId
from nextslice.durable import replacing
from nextslice.model.quick.store import EDITION
from nextslice.model.scoring import embedding
from nextslice.model.scoring.neighbours import nearest
from nextslice.rounds.quick.teachable import slices_to_teach
from nextslice.rounds.worker.scoring import ScoringPass
from nextslice.strategies import Pool
from nextslice.strategies.steps import highest


def fixed_map(scoring: ScoringPass, names: frozenset[str]) -> None:
    """Fitted once, on the slices that teaching encodes anyway, and again only when the pool changes.

    The most uncertain slices are placed on it by their features. Any other takes the place of the fitted slice with
    the most similar thumbnail, so that the time does not grow with the pool.
    """
    setup = scoring.context.setup
    dataset = scoring.context.split.dataset
    slices = scoring.slices.open
    rows = _candidates(scoring)
    candidates = [slices[row] for row in rows]
    inputs = repr((EDITION, setup.settings.seed, sorted((key, c.volume.axis) for key, c in dataset.by_key.items())))
    path = setup.state / "cache" / f"map-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}.npz"
    if not path.exists():
        fitted = sorted({*slices_to_teach(scoring.context.split), *candidates})
        features = _pooled(scoring, fitted)
        points = embedding.umap(features, seed=setup.settings.seed, device=scoring.device)
        with replacing(path) as temporary:
            np.savez(temporary, features=features, points=points, looks=dataset.thumbnails[dataset.positions(fitted)])
    with np.load(path) as kept:
        alike, _ = nearest(dataset.thumbnails[dataset.positions(slices)], kept["looks"], 1, scoring.device)
        points = kept["points"][alike[:, 0]]
        points[rows] = embedding.locate(_pooled(scoring, candidates), kept["features"], kept["points"], scoring.device)
    scoring.arrays["imagenet_umap"] = points


def candidate_map(scoring: ScoringPass, names: frozenset[str]) -> None:
    """Fitted on the most uncertain slices alone. The others have no place on it."""
    slices = scoring.slices.open
    rows = _candidates(scoring)
    features = _pooled(scoring, [slices[row] for row in rows])
    points = np.full((len(slices), 2), np.nan, np.float32)
    points[rows] = embedding.umap(features, seed=scoring.context.setup.settings.seed, device=scoring.device)
    scoring.arrays["candidate_umap"] = points


def _candidates(scoring: ScoringPass) -> Indices:
    setup = scoring.context.setup
    pool = Pool(len(scoring.slices.open), candidates_per_pick=setup.recipe.candidates_per_pick)
    return highest(scoring.arrays["entropy"], pool.candidates_for(setup.settings.batch_size))


def _pooled(scoring: ScoringPass, slices: Sequence[SliceId]) -> Floats:
    """Each slice's features, as the mean over its patches."""
    context = scoring.context
    rows: list[Array] = []
    for at in slices:
        scoring.progress(len(rows), len(slices))
        patches = context.features.of(context.split.dataset.by_key[at.key], at.slice).patches
        rows.append(patches.mean(axis=(0, 1), dtype=np.float32))
    return np.stack(rows)
