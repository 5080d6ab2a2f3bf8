"""A whole benchmark through real servers, and its report in a real browser."""

import json

import pandas as pd
import pytest

from nextslice.benchmark.design import Design
from nextslice.benchmark.interface import ServerError
from nextslice.benchmark.outcome import Outcome
from nextslice.benchmark.registry import read_protocol
from nextslice.benchmark.session import RunSpec, Slot
from nextslice.benchmark.standard import jobs
from nextslice.cli import main
from nextslice.offline.evaluation.metrics import NAMES


def table(finished, name):
    return pd.read_csv(finished.out / f"{name}.csv")


def test_results_hold_every_round_and_metric_from_a_shared_start(finished):
    results = table(finished, "results")
    assert results.groupby("strategy")["labelled_slices"].apply(list).to_dict() == {
        name: [6, 9, 12] for name in ("entropy-umap", "foreground-random", "random")
    }
    assert results[results["round"] == 2][list(NAMES)].notna().all(axis=None)
    assert results[results["round"] == 0]["dice"].nunique() == 1
    cases = table(finished, "cases").groupby(["strategy", "round", "case"])["dice"].mean()
    assert cases.groupby(["strategy", "round"]).mean().tolist() == pytest.approx(results["dice"].tolist(), abs=1e-5)
    [ceiling] = table(finished, "ceiling").to_dict("records")
    assert ceiling["levelled_off"]
    assert ceiling["dice"] > results["dice"].max()


def test_picks_are_distinct_and_no_server_held_a_test_patient(finished):
    [fold] = json.loads((finished.out / "study.json").read_text())["folds"]
    picks = table(finished, "picks")
    assert not picks.duplicated(["strategy", "case", "slice"]).any()
    assert (picks[picks["round"] == 0].groupby(["case", "slice"]).size() == 3).all()
    assert len(finished.served) == fold["pool_cases"]
    assert not {*picks["case"], *(name.split(".")[0] for name in finished.served)} & set(fold["test_cases"])


def test_audits_count_as_labels_and_each_class_is_recorded_with_its_checks(finished):
    results = table(finished, "results").query("strategy == 'entropy-umap'")
    assert results["audits"].tolist() == [0, 1, 2]
    assert set(results["verdict"]) == {"no estimate"}
    classes = table(finished, "classes").query("strategy == 'entropy-umap' and `class` == 'organ'")
    cases = table(finished, "cases").query("strategy == 'entropy-umap' and `class` == 'organ'")
    assert classes["dice"].tolist() == pytest.approx(cases.groupby("round")["dice"].mean().tolist(), abs=1e-5)
    assert classes["checked"].iloc[0] == 0 < classes["checked"].iloc[-1]


def test_resuming_redoes_no_finished_run(finished):
    assert "0 finished before" not in finished.output
    assert "min left" in finished.output
    assert "seed 0: round 1 of 2, Dice" in finished.output
    assert set(finished.interrupted_results.splitlines()) < set((finished.out / "timings.csv").read_text().splitlines())
    assert not (finished.out / ".nextslice-work").exists()


def test_other_settings_are_not_mixed_in(finished):
    with pytest.raises(SystemExit, match="rounds was 2, and is now 3"):
        main(finished.command(finished.out, "--rounds", "3")[3:])


def test_a_pick_that_the_strategy_did_not_make_fails_the_run(finished):
    """With no start there is no model, so the cold start stands in."""
    design = Design.of(read_protocol(finished.folder / "study.toml", {}))
    spec = RunSpec(design.protocol, design.classes, design.folds[0], 0, design.start_slices)
    with pytest.raises(ServerError, match="A pick was not made by entropy"):
        jobs.run(spec, Slot(replay=True), "entropy", Outcome())


def test_the_report_is_one_page_that_works_offline(finished, browser, tmp_path, capsys):
    main(["report", str(finished.out), "--out", str(tmp_path / "report.html")])
    assert "Nothing beats random" in capsys.readouterr().out
    page, requests = browser.new_page(offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.inner_text("#conclusions").startswith("Nothing beats random")
    assert "<b>lesion</b>" in page.inner_text("body")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    for name in ("ranking", "saved", "wins", "final", "paper"):
        assert page.locator(f"#{name} tbody tr").count() == 3
    last = table(finished, "results").query("strategy == 'entropy-umap'").iloc[-1]
    assert f"{last['dice']:.3f}" in page.locator("#final tr", has_text="entropy-umap").inner_text()
