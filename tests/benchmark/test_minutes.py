"""A benchmark with every tool, and a budget in minutes."""

import numpy as np
import pandas as pd
import PIL.Image
import pytest

from nextslice.benchmark.rough_robot import sees_structure
from nextslice.cli import main
from nextslice.model.networks.hub import SAM
from tests import needs
from tests.quick_frames import blot, write_blots


def test_the_robot_does_what_the_page_asks_within_its_minutes(tmp_path, capsys):
    needs.weights(SAM)
    write_blots(tmp_path / "images", 50)
    (tmp_path / "labels").mkdir()
    for number in range(50):
        mask = blot(number) * np.uint8(number % 2)
        PIL.Image.fromarray(mask).save(tmp_path / "labels" / f"{number}.png")
        if not mask.any():
            speckle = np.random.default_rng(number).integers(30, 110, mask.shape, np.uint8)
            PIL.Image.fromarray(speckle).save(tmp_path / "images" / f"{number}.png")
    words = "--replay --tools all --minutes 1.6 --strategies random --seeds 1 --rounds 1 --no-ceiling"
    conf = "--conf width 4 --conf steps 5 --conf device cpu"
    folders = ["--images", f"{tmp_path}/images", "--labels", f"{tmp_path}/labels", "--out", f"{tmp_path}/out"]
    main(["benchmark", *folders, *words.split(), *conf.split()])

    picks, sheets, results = (pd.read_csv(tmp_path / f"out/{name}.csv") for name in ("picks", "sheets", "results"))
    drawn = picks[picks["foreground"] & ~picks["reason"].str.contains("sheet")]
    assert not drawn["rough"].iloc[:2].any()
    assert (drawn["boxes"].iloc[-1], drawn["rough"].iloc[-1]) == (1, True)
    assert (sheets["simulated_seconds"] == sheets["pictures"] + 2).all()
    seconds = results["simulated_seconds"].iloc[-1]
    assert seconds == pytest.approx(picks["simulated_seconds"].sum() + sheets["simulated_seconds"].sum(), abs=0.01)
    assert 96 <= seconds < 96 + 25

    main(["report", f"{tmp_path}/out"])
    assert "No person was timed" in capsys.readouterr().out
    page = (tmp_path / "out/report.html").read_text()
    assert page.index("against simulated minutes") < page.index("against labelled slices")


def test_the_robot_errs_on_borderline_pictures_and_seldom_on_plain_ones():
    pictures = np.zeros((5, 100, 100), np.uint8)
    pictures[0, :40, :40] = pictures[1, :2, :2] = 1
    rng = np.random.default_rng(0)
    seen = [np.mean([sees_structure(pictures, index, rng) for _ in range(400)]) for index in range(5)]
    assert seen == pytest.approx([0.98, 0.5, 0.5, 0.02, 0.02], abs=0.06)
