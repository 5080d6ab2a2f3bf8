"""What `predict` and a bundle make of scans that are not what the model learnt from."""

import json
import re
import sys

import nibabel as nib
import numpy as np
import pytest
from monai.bundle import ConfigWorkflow
from scipy import ndimage

from nextslice.cli import main
from nextslice.errors import UserError
from nextslice.images.grid import Grid
from nextslice.images.intensity import Intensity
from nextslice.images.slicing import Slicing
from nextslice.model.inference.limits import Experience, Limits, traits_of_scan
from nextslice.model.inference.plan import Plan
from nextslice.model.inference.prediction import Scan
from tests.helpers import drawn, noise, save
from tests.publishing.phantoms import AFFINE, SHAPE, command, phantom, table


def colours(seed):
    """A reddish frame of 8 bits, whose blue has the finest grain."""
    rng = np.random.default_rng(seed)
    grains = [ndimage.gaussian_filter(rng.normal(size=(48, 48, 1)), sigma) for sigma in (2, 1, 0.3)]
    channels = [mean + 15 * each / each.std() for mean, each in zip((180, 100, 60), grains, strict=True)]
    return np.stack(channels).clip(0, 255).astype(np.uint8)


def scan(voxels):
    return Scan(voxels, Slicing.of(Grid.of(voxels.shape[1:], np.eye(4)), 2))


def limits(*, has_scans=False, names=()):
    scans = [scan(colours(seed)) for seed in range(20)]
    ranges = [[Intensity.of(channel) for channel in each.voxels] for each in scans]
    plan = Plan.of([each.slicing for each in scans], ranges, max_size=64, has_scans=has_scans)
    return Limits(plan, Experience(names, (), 0, 0, tuple(traits_of_scan(each, plan) for each in scans), 0))


@pytest.mark.parametrize("white", [255, 1, 1023, 4095, 65535])
def test_colours_of_any_bit_depth_are_brought_to_the_models(white):
    frame = colours(99)
    stored = frame * (white / 255) if white == 1 else np.rint(frame * (white / 255)).astype(np.uint16)
    fitted = limits().fit(scan(stored), is_placed=False)
    assert np.abs(fitted.scan.voxels - frame.astype(float)).max() < 0.2
    assert (fitted.warnings, bool(fitted.changes)) == ((), white != 255)


@pytest.mark.parametrize("has_scans", [False, True])
def test_swapped_channels_without_names_are_warned_of_with_the_order_that_fits(has_scans):
    known = limits(has_scans=has_scans)
    assert [known.fit(scan(colours(seed)), is_placed=has_scans).warnings for seed in range(100, 110)] == [()] * 10
    [warning] = known.fit(scan(colours(99)[::-1]), is_placed=has_scans).warnings
    assert "in the order 3, 2, 1" in warning


def test_channels_are_taken_by_name_and_other_ones_are_refused():
    known = limits(has_scans=True, names=("flair", "t1", "t2"))
    frame = colours(99)
    fitted = known.fit(scan(frame[[2, 0, 0, 1]]), ("t2", "adc", "flair", "t1"), is_placed=True)
    assert (np.array_equal(fitted.scan.voxels, frame), fitted.warnings) == (True, ())
    with pytest.raises(UserError, match="its channels are adc, t1, t2, and the model takes flair, t1, t2"):
        known.fit(scan(frame), ("adc", "t1", "t2"), is_placed=True)


def test_predict_and_the_bundle_mend_refuse_and_warn_alike(trained, tmp_path, capsys, monkeypatch):
    ct, _ = phantom(7)
    stripes = np.where(np.indices(SHAPE)[0] % 8 < 4, -1000, 300) + ct % 7
    scans = {"usual": ct, "offset": ct + 1024, "other": stripes, "windowed": ((ct + 160) / 400).clip(0, 1) * 255}
    for name, voxels in scans.items():
        save(
            tmp_path / "new" / f"{name}.nii.gz",
            voxels.astype(np.int16).clip(0 if name == "offset" else None, 9999),
            AFFINE,
        )
    refusal = r"(?s)1 could not be segmented.*windowed.*Hounsfield units"
    words = ["--model", trained.images, "--state-dir", trained.state, "--out", tmp_path / "ours"]
    with pytest.raises(SystemExit, match=refusal):
        main(["predict", *map(str, [tmp_path / "new", *words])])
    assert "2 of 3 mask(s) have a warning" in capsys.readouterr().out
    rows = {row["case"]: (row["doubt"], row["warning"]) for row in table(tmp_path / "ours/volumes.csv")}
    assert rows["usual"][1] == ""
    assert "1024 too high" in rows["offset"][1]
    assert "unlike the study's scans" in rows["other"][1]
    usual, mended = (np.asarray(nib.load(tmp_path / f"ours/{name}.nii.gz").dataobj) for name in ("usual", "offset"))
    assert usual.any()
    assert np.array_equal(usual, mended)

    bundle = command(trained, "export", "--format", "bundle", out=tmp_path / "bundle")
    assert json.loads((bundle / "configs/plan.json").read_text())["experience"]["cases"] == []
    monkeypatch.syspath_prepend(bundle)
    for name in [name for name in sys.modules if name.partition(".")[0] == "scripts"]:
        monkeypatch.delitem(sys.modules, name)
    folders = {"bundle_root": bundle, "dataset_dir": tmp_path / "new", "output_dir": tmp_path / "theirs"}
    workflow = ConfigWorkflow(
        str(bundle / "configs/inference.json"), logging_file=False, **{key: str(path) for key, path in folders.items()}
    )
    workflow.initialize()
    with pytest.raises(RuntimeError) as failure:
        workflow.run()
    assert re.search(refusal, str(failure.value.__cause__))
    assert {row["case"]: (row["doubt"], row["warning"]) for row in table(tmp_path / "theirs/doubts.csv")} == rows


def test_a_model_of_named_scans_takes_those_from_among_others_and_refuses_a_case_without_them(bench, capsys):
    def write(folder, case, *kinds):
        for number, kind in enumerate(kinds):
            save(folder / f"{case}_{kind}.nii.gz", noise([*case.encode(), number]))

    for case in "ab":
        write(bench.images, case, "flair", "t1")
    bench.open(labels="tumour", inline=True, auto_train=False, steps=2, width=4, draw_map=False).study.start()
    bench.submit("a", drawn(1, 2), slices="all")
    bench.study.rounds.train(wait=True)
    assert sorted(bench.scheduler.state.predictor.card.experience.channel_names) == ["flair", "t1"]

    write(bench.folder / "new", "more", "t2", "t1", "flair")
    write(bench.folder / "new", "other", "t1", "t2")
    words = ["--model", bench.images, "--state-dir", bench.state, "--out", bench.folder / "out"]
    with pytest.raises(SystemExit) as stop:
        main(["predict", *map(str, [bench.folder / "new", *words])])
    assert "flair" in str(stop.value) + "".join(capsys.readouterr())
    assert [path.name for path in (bench.folder / "out").glob("*.nii.gz")] == ["more.nii.gz"]
