"""`nextslice benchmark --replay` beside the same benchmark over HTTP."""

import socket
import subprocess

import numpy as np
import pandas as pd
import PIL.Image
import pytest

from nextslice.cli import main

TABLES = ("results", "picks", "cases", "classes", "slices", "ceiling")


@pytest.fixture
def nothing_else_runs(monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("a replay needs neither another process nor a connection")

    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


@pytest.mark.usefixtures("nothing_else_runs")
def test_a_replay_gives_the_same_picks_and_dice_as_servers_and_keeps_its_start(finished, tmp_path, capsys):
    main(finished.command(tmp_path, "--replay", "--strategies", "entropy-umap,random")[3:])
    assert "entropy-umap, seed 0: round 1 of 2, Dice" in capsys.readouterr().out

    main(finished.command(tmp_path, "--replay")[3:])
    output = capsys.readouterr().out
    assert "1 run(s) to do, 2 finished before. 1 start(s) were kept" in output
    assert "start, seed 0" not in output
    for name in TABLES:
        assert (tmp_path / f"{name}.csv").read_text() == (finished.out / f"{name}.csv").read_text(), name
    replayed, served = (np.load(folder / "figures/entropy-umap.npz") for folder in (tmp_path, finished.out))
    for name in served:
        assert np.array_equal(replayed[name], served[name]), name


def test_replays_side_by_side_give_the_same_results(finished, tmp_path):
    words = ("--replay", "--jobs", "2", "--strategies", "foreground-random,random", "--no-ceiling")
    output = subprocess.check_output(finished.command(tmp_path, *words), text=True, timeout=900)
    assert "random, seed 0: round 1 of 2" in output
    served = (finished.out / "results.csv").read_text().splitlines()
    assert (tmp_path / "results.csv").read_text().splitlines() == [row for row in served if "entropy-umap" not in row]


def test_on_crowded_frames_boxes_are_labelled_and_give_an_estimate(tmp_path):
    rows, columns = np.indices((128, 128))
    for kind in ("images", "labels"):
        (tmp_path / kind).mkdir()
    for number in range(30):
        rng = np.random.default_rng(number)
        cells = np.hypot((rows + rng.integers(16)) % 16 - 8, (columns + rng.integers(16)) % 16 - 8) < 5
        image = 150 * cells + rng.integers(0, 100, cells.shape)
        PIL.Image.fromarray(image.astype(np.uint8)).save(tmp_path / "images" / f"{number}.png")
        PIL.Image.fromarray(cells.astype(np.uint8)).save(tmp_path / "labels" / f"{number}.png")
    words = "--replay --strategies random --seeds 1 --start-size 4 --rounds 1 --batch-size 12 --no-ceiling"
    conf = "--conf network unet --conf width 8 --conf steps 60 --conf device cpu"
    folders = ["--images", f"{tmp_path}/images", "--labels", f"{tmp_path}/labels", "--out", f"{tmp_path}/out"]
    main(["benchmark", *folders, *words.split(), *conf.split()])

    picks = pd.read_csv(tmp_path / "out/picks.csv")
    assert picks["labelled_share"].iloc[0] == 1  # the first label shows how crowded the frames are
    assert picks["labelled_share"].iloc[1:].max() < 0.5
    first, last = pd.read_csv(tmp_path / "out/results.csv").to_dict("records")
    # The checks are of the first model, so the estimate may lag behind a leap, but must not run ahead of it.
    assert first["dice"] - 0.1 < last["estimated_dice"] < last["dice"] + 0.05
