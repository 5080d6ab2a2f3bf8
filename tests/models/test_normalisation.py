"""Which pools share one scale of intensity. The rounds are real, and tiny."""

import numpy as np
import PIL.Image
import pytest
import tifffile

from nextslice.model.inference.plan import Plan
from nextslice.model.training.planning import is_scan
from tests.helpers import noise, save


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
