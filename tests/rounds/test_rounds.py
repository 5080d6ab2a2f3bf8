"""Whole rounds on awkward pools, with a real worker."""

import errno
import shutil

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import torch

from nextslice.errors import UserError
from nextslice.images.formats.files import read_file
from nextslice.model.inference.model import Model
from nextslice.model.training.recipes import recipe_for
from tests.helpers import SHAPE, drawn, eventually, noise, save

CPU = torch.device("cpu")
QUICK = {"strategy": "entropy", "steps": 3, "width": 4, "auto_train": False, "threads": 1}
FAILS_ONCE = """
import pathlib, torch
if not (mark := pathlib.Path(__file__).with_name("failed")).exists():
    def backward(self):
        mark.touch()
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    torch.Tensor.backward = backward
"""


def finished(task):
    assert task.finished.wait(180)
    assert task.report.status == "DONE", task.report.message
    return task


def start(bench, **conf):
    bench.open(**QUICK | conf).study.start()
    return bench.study


def mixed_volumes(folder):
    with_nan = noise(0).astype(np.float32)
    with_nan[:4] = np.nan
    with_nan[5, 5] = np.inf
    save(folder / "nan.nii", with_nan)
    save(folder / "constant.nii", np.full(SHAPE, 7, np.uint8))
    save(folder / "bright.nii", noise(1, (5, 40, 70)) * 1e6, np.diag([5, 0.4, -0.7, 1]))
    save(folder / "flat.nii", noise(2, (20, 30)))
    sitk.WriteImage(sitk.GetImageFromArray(noise(3)), folder / "plain.nrrd")


def two_channels(folder):
    save(folder / "imagesTr" / "stacked.nii", noise(0, (*SHAPE, 2)))
    save(folder / "imagesTr" / "case_0000.nii", noise(1))
    save(folder / "imagesTr" / "case_0001.nii", noise(2))


def pictures(folder):
    for name, shape in {"grey.png": (30, 20), "colour.jpg": (24, 24, 3), "alpha.png": (20, 30, 4)}.items():
        PIL.Image.fromarray(noise(0, shape).astype(np.uint8)).save(folder / name)
    PIL.Image.fromarray(noise(0, (20, 20)).astype(np.uint16) * 60).save(folder / "deep.png")


@pytest.mark.parametrize(
    ("fill", "recipe"), [(mixed_volumes, "default"), (two_channels, "paper"), (pictures, "default")]
)
def test_awkward_pools_train_score_and_predict(bench, fill, recipe):
    fill(bench.images)
    study = start(bench, recipe=recipe, labels="a,b")
    assert bench.skipped() == {}
    for case in bench.store.dataset.cases[1:]:
        bench.submit(case.name, (noise(0, case.volume.layout.grid.shape) % 3).astype(np.uint8), slices=[0])
    assert np.isfinite(finished(bench.scheduler.train()).report.record.loss)
    assert np.isfinite(bench.scheduler.state.selection.scores.arrays["entropy"]).all()
    for case in bench.store.dataset.cases:
        assert study.masks.of_volume(bench.store.find(case.name)).mask.shape == case.volume.layout.grid.shape
    assert bench.ask("entropy").strategy == "entropy"


def test_a_large_pool_is_sampled_afresh_each_round_and_scored_whole_on_request(bench):
    start(bench.add(*"abcdefgh"), strategy="entropy-cover", max_scored=10, draw_map=False)
    bench.submit("a", drawn(), slices=[0])
    samples = []
    for _ in range(2):
        finished(bench.scheduler.train())
        samples.append(list(bench.scheduler.state.selection.scores.slices))
    assert [len(sample) for sample in samples] == [10, 10]
    assert samples[0] != samples[1]
    assert bench.ask("entropy-cover").strategy == "entropy-cover"
    finished(bench.scheduler.score({"entropy"}))
    assert len(bench.scheduler.state.selection.scores.slices) == bench.store.dataset.total_slices - 1


def test_a_model_through_its_life(bench):
    study = start(bench.add("a", "b"), labels="liver")
    bench.submit("a", drawn(), slices=[0])
    assert "There is no validation" in study.rounds.train(wait=True).details[0]

    # A strategy whose arrays the round left out is stood in for, and served once they are there.
    assert "The scores for umap are not ready" in bench.ask("umap").reason
    eventually(lambda: not bench.scheduler.active)
    assert (bench.ask("umap").strategy, bench.scheduler.rounds.number) == ("umap", 1)

    # An image that arrives later is noticed, and the cache can be deleted at any time.
    shutil.rmtree(bench.add("c").state / "cache")
    eventually(lambda: "c" in bench.store.dataset.by_name)
    finished(bench.scheduler.score({"entropy"}))
    assert bench.store.find("c").volume.key in {key for key, _ in bench.scheduler.state.selection.scores.slices}

    # It outlasts a restart.
    assert bench.open(**QUICK).ask("entropy").strategy == "entropy"
    weights = bench.scheduler.rounds.model_path(1)

    # It can start another study.
    with pytest.raises(UserError, match=r"start_weights.*classes liver"):
        bench.open(state_dir=bench.folder / "unfit", labels="spleen", start_weights=weights)
    study = start(bench, state_dir=bench.folder / "next", labels="liver", start_weights=weights, width=16)
    eventually(lambda: not bench.scheduler.active)
    request = bench.ask("entropy")
    assert (request.strategy, request.round) == ("entropy", 0)
    assert bench.setup.recipe.architecture.width == 4


def test_a_model_from_a_gpu_goes_on_on_a_cpu_and_old_models_are_pruned(bench):
    study = start(bench.add("a"), width=None, keep_models=2)
    bench.submit("a", drawn(1))
    study.rounds.train(steps=1, wait=True)
    rounds, on_gpu = bench.scheduler.rounds, recipe_for("default", gpu=True).architecture
    card = Model.load(rounds.model_path(1), CPU).card.model_copy(update={"architecture": on_gpu})
    (wide := Model.new(card, seed=5, device=CPU)).save(rounds.model_path(1))

    study = start(bench, width=None, keep_models=2)
    for _ in range(2):
        study.rounds.train(steps=1, wait=True)
    kernels = [model.network.down[1][0].weight.flatten() for model in (wide, Model.load(rounds.model_path(3), CPU))]
    assert torch.cosine_similarity(*kernels, dim=0) > 0.9
    assert [study.rounds.view(number).model is not None for number in (1, 2, 3)] == [False, True, True]


def test_after_a_cuda_error_a_new_worker_does_the_round(bench, monkeypatch):
    (bench.folder / "sitecustomize.py").write_text(FAILS_ONCE)
    monkeypatch.setenv("PYTHONPATH", str(bench.folder))
    study = start(bench.add("a"))
    bench.submit("a", drawn(1))
    assert study.rounds.train(wait=True).status == "DONE"
    assert (bench.folder / "failed").exists()


def test_a_round_that_cannot_be_put_into_use_leaves_no_report_for_the_next(bench, monkeypatch):
    def full_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    study = start(bench.add("a"), draw_map=True)  # so that the worker has more to report after its results
    bench.submit("a", drawn(1), slices=[1])
    with monkeypatch.context() as patch:
        patch.setattr(bench.scheduler.rounds, "finish", full_disk)
        failed = bench.scheduler.train()
        assert failed.finished.wait(180)
    assert (failed.report.status, study.dashboard.status().round) == ("ERROR", 0)
    assert "No space left" in failed.report.message

    bench.submit("a", drawn(2), slices=[2])
    record = finished(bench.scheduler.train()).report.record
    assert (record.number, record.training_slices) == (1, 2)


def test_validation_slices_are_not_trained_on_and_keep_a_worse_model_out(bench):
    def bright(name):
        return (bench.store.find(name).on_disk().read().voxels[0] > 500).astype(np.uint8)

    bench.add(*(f"v{number}" for number in range(40)))
    for path in bench.images.iterdir():
        save(bench.folder / "masks" / path.name, (read_file(path).voxels[0] > 500).astype(np.uint8))
    study = start(bench, import_labels=bench.folder / "masks", width=8)
    good = finished(bench.scheduler.train(steps=80)).report.record
    assert good.validation_slices == 6 * len(bench.store.split.reserved) > 0
    assert good.training_slices == 240 - good.validation_slices
    assert bench.ask("entropy") is None
    before = bench.scheduler.state.predictor.of_case(bench.store.dataset.cases[0], study.classes.current)

    for case in bench.store.dataset.cases:
        if not bench.store.split.is_reserved(case.volume.key):
            bench.submit(case.name, 1 - bright(case.name), slices="all")
    task = finished(bench.scheduler.train(steps=80))
    assert task.report.record.rejected_dice < task.report.record.validation_dice == good.validation_dice
    assert "previous one stays in use" in study.dashboard.status().activity
    assert np.array_equal(
        bench.scheduler.state.predictor.of_case(bench.store.dataset.cases[0], study.classes.current), before
    )
