"""The arrays that DEAL's strategy and the baselines of its paper choose by."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Array
from nextslice.deal import campus, gcn, vae
from nextslice.deal.discrepancy import Decoders, separable
from nextslice.deal.frames import STANDARD, Frame
from nextslice.deal.measures import measure
from nextslice.deal.recipe import DealRecipe
from nextslice.model.training.examples import Example
from nextslice.rounds.worker.scoring import ScoringPass

DIVERGENCES = frozenset({"model_divergence", "cam_divergence", "campus"})
OF_THE_GRAPH = frozenset({"gcn_confidence", "gcn_hidden"})
OF_THE_AUTOENCODER = frozenset({"latent", "latent_step"})
MEASURED = DIVERGENCES | OF_THE_GRAPH | {"cam_dice", "features"}
"""The arrays that need a pass of the segmenter over the frames."""


def add_scores(
    scoring: ScoringPass,
    names: frozenset[str],
    frames: Mapping[str, Frame],
    *,
    recipe: DealRecipe,
    decoders: Callable[[], Decoders | None],
    rng: Generator,
) -> None:
    """Add these arrays to a pass. `decoders` gives the coarse and fine ones, and may have to train them first."""
    progress = scoring.progress
    segmenter = separable(scoring.measurer.model.network).for_inference()
    unlabelled = [frames[at.key] for at in scoring.slices.open]
    labelled = [frame for frame in frames.values() if frame.mask]
    is_open = np.arange(len(unlabelled) + len(labelled)) < len(unlabelled)
    of_all: dict[str, Array] = {}
    scoring.arrays["pseudo_label"] = np.array([frame.pseudo is not None for frame in unlabelled])

    if names & MEASURED:
        measures = measure(segmenter, decoders() if names & DIVERGENCES else None, unlabelled + labelled, progress)
        scoring.arrays["cam_dice"] = measures.to_label[is_open, STANDARD]
        of_all["features"] = measures.features
    if names & DIVERGENCES:
        scores = campus.Campus.of(measures, recipe.ablation)
        scoring.arrays["model_divergence"] = scores.model_divergence[is_open]
        scoring.arrays["cam_divergence"] = scores.cam_divergence[is_open]
        scoring.arrays["campus"] = scores.ground_truth[is_open]
    steps = recipe.baseline_steps
    if names & OF_THE_GRAPH:
        graph = gcn.graph_scores(measures.features, ~is_open, steps=steps, seed=int(rng.integers(2**31)))
        of_all["gcn_confidence"], of_all["gcn_hidden"] = graph
    images = [frame.image for frame in unlabelled]
    if "looks_labelled" in names:
        known = [frame.image for frame in labelled]
        logits = vae.looks_labelled(images, known, steps=steps, rng=rng, device=scoring.device, progress=progress)
        of_all["looks_labelled"] = np.pad(logits, (0, len(labelled)))
    if names & OF_THE_AUTOENCODER:
        examples = [Example(frame.image, frame.label(STANDARD)) for frame in labelled]
        loss = scoring.context.setup.recipe.loss
        latent, moves = vae.gradient_steps(
            segmenter, images, examples, loss=loss, steps=steps, rng=rng, progress=progress
        )
        of_all["latent"] = np.concatenate([latent, moves[:, 0]])
        of_all["latent_step"] = np.concatenate([np.zeros_like(latent), moves[:, 1] - moves[:, 0]])

    scoring.arrays |= {name: rows[is_open] for name, rows in of_all.items()}
    scoring.labelled |= {name: rows[~is_open] for name, rows in of_all.items()}
