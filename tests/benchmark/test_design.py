"""What is settled, or refused, before any training."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nextslice.benchmark.cases import lay_out
from nextslice.benchmark.design import Design
from nextslice.benchmark.registry import read_protocol
from nextslice.benchmark.results import Results
from nextslice.cli import main
from nextslice.errors import UserError
from nextslice.images.formats.files import read_file
from tests.helpers import drawn, noise, save

STUDIES = Path(__file__).parents[2] / "benchmarks" / "studies"


@pytest.fixture
def folder(tmp_path):
    for number in range(10):
        name = f"p{number // 2}_{'LR'[number % 2]}.nii.gz"
        save(tmp_path / "images" / name, noise(number))
        save(tmp_path / "labels" / name, drawn(1, 2) + drawn(4, value=2))
    return tmp_path


def design(folder, **settings):
    places = {"images": folder / "images", "labels": folder / "labels", "rounds": 1}
    return Design.of(read_protocol(None, places | settings))


def names(cases):
    return {case.name for case in cases}


def test_folds_test_each_patient_once_and_keep_a_patient_on_one_side(folder):
    folds = design(folder, folds=5, patient_pattern=r"(p\d+)_").folds
    assert sorted(case.name for fold in folds for case in fold.test) == sorted(names(folds[0].pool + folds[0].test))
    for fold in folds:
        assert not {name[:2] for name in names(fold.pool)} & {name[:2] for name in names(fold.test)}


def test_the_same_image_is_never_on_both_sides(folder):
    for kind in ("images", "labels"):
        shutil.copy(folder / kind / "p0_L.nii.gz", folder / kind / "twin.nii.gz")
    found = design(folder)
    assert "twin" not in names(found.folds[0].pool + found.folds[0].test)
    assert found.notes == ["twin is left out, as it is the same image as p0_L."]


def test_a_split_by_slice_keeps_test_slices_out_of_the_servers_files(folder):
    [fold] = design(folder, split="slice").folds

    def voxels(cases, where):
        files = lay_out(cases, folder / where).iterdir()
        return {plane.astype(np.int16).tobytes() for file in files for plane in read_file(file).voxels[0].T}

    pool, test = voxels(fold.pool, "pool"), voxels(fold.test, "test")
    assert (len(pool), len(test), pool & test) == (48, 12, set())
    for case in fold.pool:
        assert np.array_equal(case.truth(), (drawn(1, 2) + drawn(4, value=2))[:, :, case.slices])


def test_classes_come_from_the_masks_and_can_be_merged(folder):
    assert design(folder).classes == ("class 1", "class 2")
    merged = design(folder, merge_classes=True)
    assert np.array_equal(merged.folds[0].pool[0].truth(), drawn(1, 2, 4))


def test_all_unpaired_and_misfitting_files_are_named_at_once(folder):
    (folder / "labels/p0_L.nii.gz").rename(folder / "labels/stray.nii.gz")
    save(folder / "labels/p1_L.nii.gz", drawn(1)[1:])
    (folder / "images/p2_L.nii.gz").write_bytes(b"")
    with pytest.raises(UserError) as error:
        design(folder)
    for problem in (
        "p0_L: this image has no mask",
        "stray.nii.gz: no image is called stray",
        "p1_L.nii.gz: its shape",
        "empty",
    ):
        assert problem in str(error.value)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--strategies random,best", "no strategy best for this recipe; choose from entropy-cover"),
        ("--rounds 6 --batch-size 8", r"budget of 56 slices .* above the pool's 48"),
        ("--classes liver", "value 2, which is no known class"),
        ("--folds 11", "10 patients are too few"),
        ("--conf stepz 3", "Did you mean steps"),
        ("--conf seed 3", "benchmark sets itself"),
        ("--seeds many", "seeds many"),
    ],
)
def test_a_mistake_is_reported_before_anything_is_written(folder, words, cause):
    places = ["--images", f"{folder}/images", "--labels", f"{folder}/labels", "--out", f"{folder}/out"]
    with pytest.raises(SystemExit, match=cause):
        main(["benchmark", *places, *words.split()])
    assert not (folder / "out").exists()


def test_a_study_file_as_windows_saves_it_gives_way_to_the_command_line(tmp_path):
    text = 'images = "scans"\r\nlabels = "masks"\r\nseeds = 2\r\nsplit = "Slice"\r\n'
    text += 'strategies = "Random, UMAP"\r\n[conf]\r\nsteps = 5\r\n'
    (tmp_path / "study.toml").write_bytes(text.encode("utf-8-sig"))
    protocol = read_protocol(tmp_path / "study.toml", {"seeds": "3", "conf": {"width": "8"}})
    assert (protocol.images, protocol.seeds, protocol.strategies) == (tmp_path / "scans", 3, ("random", "umap"))
    assert protocol.conf == {"steps": 5, "width": "8"}


@pytest.mark.parametrize(
    ("text", "cause"), [("seeds: 4", r"study\.toml is not a TOML.*line 1"), ("seed = 4", "mean seeds")]
)
def test_a_bad_study_file_is_named(tmp_path, text, cause):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_protocol(tmp_path / "study.toml", {"images": "a", "labels": "b"})


def test_the_shipped_study_files_are_valid():
    protocols = {path.stem: read_protocol(path, {"images": "a", "labels": "b"}) for path in STUDIES.glob("*.toml")}
    assert [len(protocols[name].strategies) for name in ("decathlon-heart", "decathlon-prostate")] == [11, 11]


def test_names_stay_text_in_the_tables(tmp_path):
    results, cases = Results(tmp_path), ["=1+1", "007", "NA"]
    for seed in (1, 0, 1):
        results.add("picks", {"seed": seed}, [{"case": case} for case in cases])
    table = pd.read_csv(tmp_path / "picks.csv", dtype=str, keep_default_na=False)
    assert table.to_numpy().tolist() == [[seed, case] for seed in "01" for case in ("'=1+1", "007", "NA")]


@pytest.mark.parametrize("name", ["results.csv", "study.json"])
def test_someone_elses_files_in_the_output_folder_are_left_alone(folder, name):
    (folder / name).write_text("mine")
    with pytest.raises(SystemExit, match=r"study\.json"):
        main(["benchmark", "--images", f"{folder}/images", "--labels", f"{folder}/labels", "--out", str(folder)])
    assert (folder / name).read_text() == "mine"


@pytest.mark.parametrize(("name", "runs"), [("heart-by-slice", 8), ("wcebleedgen", 44)])
def test_a_folder_of_an_earlier_release_is_resumed_by_its_study_file(name, runs, tmp_path):
    results = Results(Path(shutil.copytree(Path(__file__).with_name("released") / name, tmp_path / name)))
    stored = results.study()
    places = {"images": "a", "labels": "b", "batch_size": stored.settings["batch_size"]}
    record = stored.model_copy(update={"settings": read_protocol(results.folder / "study.toml", places).recorded()})
    with results.writing(record):
        assert len(results.finished_runs()) == runs
