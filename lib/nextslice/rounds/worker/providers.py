"""The table of providers: how each array that strategies can need is made."""

import numpy as np

from nextslice.model.scoring import appearance, embedding
from nextslice.model.scoring.forward import MEASURES
from nextslice.model.scoring.neighbours import nearest
from nextslice.rounds.worker.frozen_maps import candidate_map, fixed_map
from nextslice.rounds.worker.scoring import Provider, ScoringPass
from nextslice.strategies.base import COMPARED_WITH_LABELLED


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
    Provider("imagenet", {"imagenet_umap"}, fixed_map, inputs={"entropy"}, may_fail=True),
    Provider("imagenet", {"candidate_umap"}, candidate_map, inputs={"entropy"}, may_fail=True),
    Provider("umap", {"umap"}, _map, inputs={"sketch"}),
)
