"""Moving a study's unlabelled volumes to another plane, after it has trained and handed slices out."""

import numpy as np
import pytest

from nextslice.errors import NotFoundError
from tests.helpers import drawn, noise, save

SHAPE = (12, 10, 30)
CONF = {"labels": "organ", "auto_train": False, "threads": 1, "width": 4, "draw_map": False}


def axes(study):
    return {case.name: case.volume.axis for case in study.images.dataset.cases}


def test_unlabelled_volumes_move_and_labelled_ones_stay(bench):
    for seed, name in enumerate("abc"):
        save(bench.images / f"{name}.nii.gz", noise(seed, SHAPE), np.eye(4))
    study, mask = bench.open(**CONF).study, drawn(20, 21, shape=SHAPE)
    study.start()
    bench.submit("a", mask, slices=[20, 21])
    study.rounds.train(steps=5, wait=True)
    requests = [bench.ask("default") for _ in range(12)]
    on_moved, on_kept = (next(each for each in requests if (each.name == "a") == is_a) for is_a in (False, True))

    assert axes(bench.open(**CONF, plane="coronal").study) == {"a": 2, "b": 2, "c": 2}

    study = bench.open(**CONF, plane="coronal", reslice=True).study
    assert axes(study) == {"a": 2, "b": 1, "c": 1}
    assert np.array_equal(bench.final("a"), mask)
    assert study.images.find(on_kept.id).assignment == on_kept
    with pytest.raises(NotFoundError, match="There is no request"):
        study.images.find(on_moved.id)

    study.start()
    assert study.rounds.train(steps=5, wait=True).status == "DONE"
    asked = [at for _ in range(20) for at in bench.ask("default").slice_ids]
    assert all(at.slice < study.images.case(at.key).volume.slices for at in asked)
    assert "different planes (2 coronal, 1 axial)" in bench.scheduler.state.predictor.card.choices["plane"]
    assert axes(bench.open(**CONF).study) == {"a": 2, "b": 1, "c": 1}


def test_the_pool_stays_when_the_only_volume_to_move_has_left_the_folder(bench):
    for seed, name in enumerate("ab"):
        save(bench.images / f"{name}.nii.gz", noise(seed, SHAPE), np.eye(4))
    bench.open(**CONF).submit("a", drawn(20, shape=SHAPE), slices=[20])
    (bench.images / "b.nii.gz").unlink()
    assert axes(bench.open(**CONF, plane="coronal", reslice=True).study) == {"a": 2}
