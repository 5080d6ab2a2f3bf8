"""Studies as earlier releases left them. Each archive holds generated images, a state, and the masks that it gave."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from nextslice.maintenance.check import check
from tests.helpers import drawn


@pytest.mark.parametrize("archive", sorted(Path(__file__).with_name("released").iterdir()), ids=lambda path: path.stem)
def test_a_released_study_opens_whole_and_goes_on(bench, archive):
    shutil.unpack_archive(archive, bench.folder)
    seen, study = np.load(bench.folder / "seen.npz"), bench.open(auto_train=False, steps=2, draw_map=False).study
    assert (study.classes, study.learner.problem) == (("liver",), None)
    assert np.array_equal(bench.final("a"), seen["final"])
    assert np.array_equal(study.show(bench.store.find("a")).mask, seen["shown"])
    assert 0 < seen["prediction"].mean() < 1
    assert np.array_equal(study.show(bench.store.find("b")).mask, seen["prediction"])

    [index] = bench.store.find(str(seen["request"])).request.slices
    bench.submit(str(seen["request"]), drawn(index))
    study.start()
    assert (task := study.learner.train()).finished.wait(180)
    assert (task.report.record.number, task.report.record.training_slices) == (2, 3)
    assert check(bench.state).problems == []
