"""Taking the model away. Untrained networks do here: their masks are full of edges that any slip would move."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import torch
from monai.bundle import ConfigWorkflow, verify_net_in_out
from monailabel.tasks.infer.bundle import BundleInferTask
from scipy import ndimage

from nextslice.cli import main
from nextslice.images.formats.files import read_file
from nextslice.images.intensity import Intensity
from nextslice.images.masks.sets import open_dicom_mask
from nextslice.model.inference.model import Model, ModelCard, ModelClass
from nextslice.model.inference.plan import Plan
from nextslice.model.networks.convnext import ConvNeXtArchitecture
from nextslice.model.networks.resunet import ResUNetArchitecture
from nextslice.model.networks.unet import UNetArchitecture
from nextslice.rounds.records import Round
from tests.dicom_files import write_series
from tests.helpers import AFFINE, ORIENTATIONS, drawn, noise, reoriented, save

CLASSES = ("liver", "$tumour")
OUTPUTS = [ModelClass(id=name, name=name, value=value) for value, name in enumerate(CLASSES, 1)]
SCANS = ModelCard(
    architecture=UNetArchitecture(width=4, levels=3, convolutions=1),
    plan=Plan(size=(32, 48), spacing_mm=(1.5, 1.5), channels=1, intensity=None),
    classes=OUTPUTS,
    blends_slices=True,
)
FRAMES = ModelCard(
    architecture=ResUNetArchitecture(stages=1, width=4),
    plan=Plan.of_frames([[Intensity(low=0, high=255, mean=99, std=50)] * 3], side=32),
    classes=OUTPUTS,
)
PRETRAINED = ModelCard(  # on a grid so large that each scan gets a window of its own
    architecture=ConvNeXtArchitecture(width=4),
    plan=Plan(size=(304, 272), spacing_mm=(0.5, 0.5), channels=1, intensity=None),
    classes=OUTPUTS,
)
WITHOUT_NEXTSLICE = (
    "import runpy, sys; sys.modules['nextslice'] = None; runpy.run_module('monai.bundle', run_name='__main__')"
)


def scans(folder):
    for number in (0, 13, 27, 46):
        save(folder / f"turned.{number}.nii.gz", *reoriented(noise(number, (30, 50, 7)), AFFINE, ORIENTATIONS[number]))
    with_nan = noise(1, (70, 20, 24)).astype(np.float32)
    with_nan[:3] = np.nan
    save(folder / "deep" / "cubic.nii", with_nan, np.eye(4))
    save(folder / "flat.nii", noise(2, (20, 30)))
    itk = sitk.GetImageFromArray(noise(3, (6, 30, 20)))
    itk.SetSpacing((1, 2, 3))
    for name in ("a.nrrd", "b.mha"):
        sitk.WriteImage(itk, folder / name)
        itk += 1


def few_scans(folder):
    for number, shape in enumerate([(40, 50, 2), (50, 70, 2), (150, 140, 2)]):
        save(folder / f"{number}.nii", ndimage.gaussian_filter(noise(number, shape), (2, 2, 0)), np.diag([1, 1, 3, 1]))


def frames(folder):
    for name, shape in {"grey.png": (30, 20), "colour.jpg": (24, 40, 3), "alpha.png": (20, 30, 4)}.items():
        blurred = ndimage.gaussian_filter(noise(0, shape) % 256.0, (1, 1, 0)[: len(shape)])
        exif = PIL.Image.Exif()
        exif[PIL.ExifTags.Base.Orientation] = 6 if name == "colour.jpg" else 1
        PIL.Image.fromarray(blurred.astype(np.uint8)).save(folder / name, exif=exif)


def give_model(bench, card, **conf):
    """As round 1 of the bench's study."""
    model = Model.new(card, seed=0, device=torch.device("cpu"))
    for _ in range(40):  # batch norm learns a scale at which the classes compete
        model.network(torch.randn(2, card.plan.channels, *np.minimum(card.plan.size, 48)) / 3)
    [*model.network.parameters()][-1].data.zero_()
    rounds = bench.open(labels=",".join(CLASSES), **conf).scheduler.rounds
    model.save(rounds.model_path(1))
    counts = dict.fromkeys(["seed", "labels_version", "training_slices", "validation_slices", "loss", "finished"], 0)
    rounds.finish(Round(number=1, recipe="default", device="cpu", validation_dice=None, seconds={}, **counts))


def run(bench, command, *words, out):
    main([command, str(bench.images), "--state-dir", str(bench.state), "--out", str(bench.folder / out), *words])
    return bench.folder / out


def masks_in(folder):
    return {
        path.name.rsplit(".", 1 + path.name.endswith(".gz"))[0]: read_file(path)
        for path in folder.rglob("*.*")
        if path.suffix not in (".csv", ".txt", ".json")
    }


@pytest.mark.parametrize(("card", "fill"), [(SCANS, scans), (FRAMES, frames), (PRETRAINED, few_scans)])
def test_predict_and_monai_alone_give_the_servers_masks(bench, card, fill):
    fill(bench.images)
    give_model(bench, card, plane="coronal")
    ours, bundle = masks_in(run(bench, "predict", out="ours")), run(bench, "export", "--format", "bundle", out="bundle")
    words = ["--config_file", bundle / "configs/inference.json", "--bundle_root", bundle]
    words += ["--dataset_dir", bench.images, "--output_dir", bench.folder / "theirs"]
    subprocess.run([sys.executable, "-c", WITHOUT_NEXTSLICE, "run", *words], check=True, cwd=bench.folder)
    theirs = masks_in(bench.folder / "theirs")
    tables = (bench.folder / "ours/volumes.csv", bench.folder / "theirs/doubts.csv")

    assert len(ours) == len(bench.store.dataset.cases)
    assert theirs.keys() == ours.keys()
    for name, mask in ours.items():
        assert len(np.unique(mask.voxels)) > 1, name
        assert np.array_equal(theirs[name].voxels, mask.voxels), name
        assert np.allclose(theirs[name].layout.grid.matrix, mask.layout.grid.matrix, atol=1e-4), name
    doubts = [{row["case"]: row["doubt"] for row in csv.DictReader(path.read_text().splitlines())} for path in tables]
    assert doubts[0] == doubts[1]
    assert "It has not been scored on a test set." in (bundle / "docs/MODEL_CARD.md").read_text()
    assert f"torch=={torch.__version__.partition('+')[0]}" in (bundle / "requirements.txt").read_text().split()
    outputs = json.loads((bundle / "configs/metadata.json").read_text())["network_data_format"]["outputs"]
    assert outputs["pred"]["channel_def"]["1"] == "liver"

    if card is SCANS:
        bench.open(state_dir=bench.folder / "new", start_weights=bundle, labels=",".join(CLASSES), plane="coronal")
        for case in bench.store.dataset.cases:
            served = bench.study.masks.of_volume(bench.store.find(case.name)).mask
            assert np.array_equal(served, ours[case.name.rpartition("/")[2]].voxels[0])


def test_monais_own_checks_and_monai_labels_own_task_take_the_bundle(bench, monkeypatch):
    give_model(bench.add("a", shape=(30, 50, 7)), SCANS)
    ours, bundle = masks_in(run(bench, "predict", out="ours")), run(bench, "export", "--format", "bundle", out="bundle")
    files = {"config_file": str(bundle / "configs/inference.json"), "meta_file": str(bundle / "configs/metadata.json")}
    monkeypatch.syspath_prepend(bundle)
    verify_net_in_out("network_def", device="cpu", bundle_root=str(bundle), **files)
    workflow = ConfigWorkflow(**files, workflow_type="infer", logging_file=False, bundle_root=str(bundle))
    workflow.initialize()
    assert workflow.check_properties() == []
    path, _ = BundleInferTask(str(bundle), {})({"image": str(bench.images / "a.nii.gz"), "device": "cpu"})
    assert np.array_equal(read_file(Path(path)).voxels, ours["a"].voxels)


def test_predict_names_what_it_cannot_segment_and_does_the_rest(bench, capsys):
    give_model(bench.add("good"), SCANS)
    (bench.images / "junk.nii").write_bytes(b"junk")
    save(bench.images / "two.nii", noise(0, (8, 8, 3, 2)))
    with pytest.raises(SystemExit, match=r"(?s)2 could not.*junk: it is damaged.*two: it has 2 channel"):
        run(bench, "predict", "--model", str(bench.scheduler.rounds.model_path(1)), out="out")
    assert {path.name for path in (bench.folder / "out").iterdir()} == {
        "good.nii.gz",
        "volumes.csv",
        "objects.csv",
        "README.txt",
    }
    assert "1 is liver, 2 is $tumour" in capsys.readouterr().out
    for out, cause in (("out", "not empty"), ("images/masks", "inside the folder of images")):
        with pytest.raises(SystemExit, match=cause):
            run(bench, "predict", out=out)


@pytest.mark.parametrize("words", [["predict"], ["export", "--format", "bundle"]])
def test_a_study_without_a_model_says_so_and_nothing_is_written(bench, words):
    bench.add("a").open()
    with pytest.raises(SystemExit, match="no model yet"):
        run(bench, *words, out="out")
    assert not (bench.folder / "out").exists()


@pytest.mark.parametrize("kind", ["nifti", "seg-nrrd", "dicom-seg", "rtstruct", "nnunet"])
def test_every_format_holds_the_prediction_and_the_mask_that_the_case_view_shows(bench, kind):
    def read(out):
        [path] = [each for each in out.glob("labelsTr/*" if kind == "nnunet" else "1.1.*") if each.suffix != ".json"]
        grid = ref.volume.layout.grid
        return open_dicom_mask(path).drawing(grid, CLASSES).mask if path.suffix == ".dcm" else read_file(path).voxels[0]

    write_series(bench.images / "series", noise(0, shape := (30, 50, 7)), AFFINE, uid="1.1")
    give_model(bench, SCANS)
    predicted = bench.open().study.masks.of_volume(ref := bench.study.images.find("1.1")).mask
    bench.submit("1.1", label := drawn(3, shape=shape), slices=[3])
    assert np.array_equal(read(run(bench, "predict", "--format", kind, out="predicted")), predicted)
    complete = read(out := run(bench, "export", "--masks", "complete", "--format", kind, out="complete"))
    assert np.array_equal(complete, bench.study.cases.mask(ref).mask)
    assert (np.array_equal(complete[..., 3], label[..., 3]), complete[..., 0].any()) == (True, True)

    if kind != "nnunet":  # its predictions come back as labels only on the user's word
        bench.open(state_dir=bench.folder / "second", labels=",".join(CLASSES), import_labels=out)
        assert (list(bench.labels("1.1").confirmed), "predictions" in str(bench.skipped())) == ([3], True)
        bench.open(state_dir=bench.folder / "second", import_labels=out, import_as="complete")
        assert np.array_equal(bench.final("1.1"), complete)
