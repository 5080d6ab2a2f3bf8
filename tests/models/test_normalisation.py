"""Which pools share one scale of intensity."""

from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import tifffile

from nextslice.images.intensity import Intensity
from nextslice.model.inference.plan import Plan
from nextslice.model.training.planning import is_scan
from tests.helpers import drawn, eventually, noise, save
from tests.models.test_planning import disc, evidence, start


def channels(seed, *shape):
    return (noise(seed, (*shape, 3)) // (4, 5, 8)).astype(np.uint8)


WRITERS = {
    "scan": lambda path, seed: save(path.with_suffix(".nii"), channels(seed, 12, 10, 6)),
    "one slice of a scan": lambda path, seed: save(path.with_suffix(".nii"), channels(seed, 12, 10, 1)),
    "stack": lambda path, seed: tifffile.imwrite(path.with_suffix(".tif"), channels(seed, 6, 12, 10)),
    "grey as RGB": lambda path, seed: (
        PIL.Image.fromarray(channels(seed, 12, 10)[..., 0]).convert("RGB").save(path.with_suffix(".png"))
    ),
    "photograph": lambda path, seed: PIL.Image.fromarray(channels(seed, 12, 10)).save(path.with_suffix(".png")),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_of_three_channels_in_0_to_255_only_colour_photographs_share_a_scale(bench, kind):
    for seed, name in enumerate("ab"):
        WRITERS[kind](bench.images / name, seed)
    volumes = [case.volume for case in bench.open().store.dataset.cases]
    plan = Plan.of(
        [volume.slicing for volume in volumes],
        [volume.intensity for volume in volumes],
        max_size=32,
        has_scans=any(map(is_scan, volumes)),
    )
    assert (plan.channels, plan.intensity is not None) == (3, kind == "photograph")


def test_a_round_normalises_each_scan_by_itself(bench):
    WRITERS["scan"](bench.images / "a", 0)
    bench.open(strategy="random", batch_size=1, steps=1, width=4, threads=1).submit("a", drawn(1))
    bench.study.start()
    state = eventually(lambda: bench.scheduler.state.predictor and bench.scheduler.state)
    assert (state.predictor.card.plan.channels, state.predictor.card.plan.intensity) == (3, None)


def test_a_model_that_took_scans_for_photographs_learns_them_again_from_its_own_weights(bench):
    sequences = [Intensity(0, 250, mean, 40) for mean in (60, 90, 120)]
    as_photographs = replace(evidence([disc(64, 20)], depth=6), intensities=[sequences] * 40)
    stored = start(bench, as_photographs, width=4).model
    later = start(bench, replace(as_photographs, has_scans=True), stored, width=4)
    assert stored.card.plan.intensity
    assert (later.model.card.plan.intensity, later.has_new_grid) == (None, True)
    assert later.model.network is stored.network
