"""A round's scores: every array that the strategies in use need, for every open slice."""

import hashlib
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from nextslice.arrays import Array
from nextslice.dataset.cases import SliceId
from nextslice.durable import replacing
from nextslice.errors import UserError
from nextslice.labels.split import ValidationSplit
from nextslice.model.networks.devices import Progress
from nextslice.model.scoring import appearance, embedding
from nextslice.model.scoring.neighbours import nearest
from nextslice.model.scoring.pool import measures_for, with_maps
from nextslice.rounds.messages import Job, Setup
from nextslice.rounds.scores import Scores
from nextslice.rounds.worker.measurer import Measurer
from nextslice.rounds.worker.prepared import PreparedSlices
from nextslice.strategies import Pool
from nextslice.strategies.base import COMPARED_WITH_LABELLED
from nextslice.strategies.steps import evenly, highest

USUAL_PIXELS = 192**2
MIN_SCORED = 400


@dataclass(frozen=True)
class PoolScores:
    """A scoring pass's arrays, and the seconds that each of its steps took."""

    scores: Scores = field(default_factory=Scores)
    seconds: dict[str, float] = field(default_factory=dict)
    problem: str = ""
    """Why an array is missing, if one is. The round still counts for the other strategies."""
    unplaced: dict[SliceId, Array] = field(default_factory=dict)
    """The confirmed slices' sketches, by which they get their places on a map."""

    @property
    def lacks_map(self) -> bool:
        return "sketch" in self.scores.arrays and "umap" not in self.scores.arrays

    def with_map(self, *, seed: int, device: torch.device) -> "PoolScores":
        """Fit a UMAP to the sketches, and place the confirmed slices on it."""
        started, sketches, placed = time.perf_counter(), self.scores.arrays["sketch"], {}
        points = embedding.umap(sketches, seed=seed, device=device)
        if self.unplaced:
            located = embedding.locate(np.stack(list(self.unplaced.values())), sketches, points, device).tolist()
            placed = {at: (x, y) for at, (x, y) in zip(self.unplaced, located, strict=True)}
        scores = replace(self.scores, arrays=self.scores.arrays | {"umap": points}, placed=placed)
        return PoolScores(scores, self.seconds | {"umap": time.perf_counter() - started}, self.problem)


def computed_for(job: Job) -> frozenset[str]:
    """Return the arrays that a job's scoring computes. For a UMAP that is its input, which `with_map` then fits."""
    needs = job.needs - {"umap"} | ({"sketch"} if job.draws_map or "umap" in job.needs else set())
    return needs | ({"entropy"} if job.draws_map or "candidate_umap" in needs else set())


def score_pool(
    setup: Setup, job: Job, measurer: Measurer, slices: PreparedSlices, split: ValidationSplit, progress: Progress
) -> PoolScores:
    """Compute the job's arrays."""
    model, has_map = measurer.model, job.draws_map or "umap" in job.needs
    if not (needs := computed_for(job)):
        return PoolScores()
    dataset, device = split.dataset, model.network.device
    keys = [key for key in dataset.by_key if key in slices and not split.is_reserved(key)]
    keys = [key for key in keys if key not in split.unwanted]
    skipped = set(split.label_index.skipped())
    everything = [slice_id for slice_id in dataset.slices_of(keys) if slice_id not in skipped]
    is_confirmed = np.array([split.label_index.is_confirmed(slice_id) for slice_id in everything], bool)
    rng = np.random.default_rng(setup.settings.seed_of(job.round))
    limit = job.max_scored
    if job.may_sample and device.type == "cpu" and everything:
        limit = _affordable(min(limit or len(everything), len(everything)), slices.mean_pixels(keys))
    open_rows, confirmed_rows = (
        rows[evenly(len(rows), limit, rng)] for rows in map(np.flatnonzero, (~is_confirmed, is_confirmed))
    )
    unlabelled, labelled = [everything[row] for row in open_rows], [everything[row] for row in confirmed_rows]
    rows = np.union1d(open_rows, confirmed_rows)
    everything, is_open = [everything[row] for row in rows], ~is_confirmed[rows]
    if not unlabelled:
        return PoolScores()

    measured = partial(measurer.score, unlabelled, measures_for(needs), progress)
    arrays, seconds = with_maps(measured, needs, setup.settings.seed_of(job.round), device)
    if "class_entropy" in arrays:
        arrays["class_entropy"][:, 1:] *= [each.has_example for each in model.card.classes]
    compared = (job.needs & COMPARED_WITH_LABELLED) | ({"sketch"} if has_map else set())
    of_labelled = measurer.score(labelled, compared, progress)
    unplaced = dict(zip(labelled, of_labelled.pop("sketch", ()), strict=False))

    if job.needs & {"pixels", "pixel_distance"}:
        started = time.perf_counter()
        pixels = appearance.pixels([slices[slice_id] for slice_id in everything], progress)
        arrays["pixels"], arrays["pixel_distance"] = pixels[is_open], np.full(len(unlabelled), np.inf)
        if not is_open.all():
            arrays["pixel_distance"] = nearest(pixels[is_open], pixels[~is_open], 1, device)[1][:, 0]
        seconds["pixels"] = time.perf_counter() - started
    problem = ""
    if job.needs & {"imagenet_umap", "candidate_umap"}:
        started = time.perf_counter()
        try:
            if "imagenet_umap" in job.needs:
                arrays["imagenet_umap"] = _imagenet_map(setup, slices, everything, device, progress)[is_open]
            if "candidate_umap" in job.needs:
                images = [slices[slice_id] for slice_id in unlabelled]
                arrays["candidate_umap"] = _candidate_map(setup, images, arrays["entropy"], device, progress)
        except UserError as error:
            problem = str(error)
        seconds["imagenet"] = time.perf_counter() - started
    return PoolScores(Scores(unlabelled, arrays, of_labelled), seconds, problem, unplaced)


def _affordable(count: int, pixels: float) -> int:
    """A CPU scores fewer slices of a fine grid, so that the pass takes no longer than on one of `USUAL_PIXELS`."""
    return min(count, max(MIN_SCORED, round(count * USUAL_PIXELS / pixels)))


def _imagenet_map(
    setup: Setup, slices: PreparedSlices, everything: list[SliceId], device: torch.device, progress: Progress
) -> Array:
    """Fitted once on labelled and unlabelled slices alike, and again only when the pool changes."""
    settings = setup.settings
    inputs = repr((slices.plan, settings.seed, settings.imagenet_weights, everything))
    path = Path(setup.state, "cache", f"imagenet-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}.npy")
    if not path.exists():
        images = [slices[slice_id] for slice_id in everything]
        features = appearance.imagenet(images, settings.imagenet_weights, device, progress)
        with replacing(path) as temporary:
            np.save(temporary, embedding.umap(features, seed=settings.seed, device=device))
    return np.load(path)


def _candidate_map(
    setup: Setup, images: list[Array], entropy: Array, device: torch.device, progress: Progress
) -> Array:
    """Fitted on the most uncertain slices alone. The others have no place on it."""
    settings, pool = setup.settings, Pool(len(images), candidates_per_pick=setup.recipe.candidates_per_pick)
    rows = highest(entropy, pool.candidates_for(settings.batch_size))
    features = appearance.imagenet([images[row] for row in rows], settings.imagenet_weights, device, progress)
    points = np.full((len(images), 2), np.nan, np.float32)
    points[rows] = embedding.umap(features, seed=settings.seed, device=device)
    return points
