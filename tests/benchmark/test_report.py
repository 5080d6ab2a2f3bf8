"""Reports on the published results, which earlier releases wrote, and on damaged copies of them."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from nextslice.benchmark.results import Results
from nextslice.cli import main

PUBLISHED = Path(__file__).parents[2] / "benchmarks" / "results"
RELEASED = Path(__file__).with_name("released")
"""Results that release 0.2.0 wrote, and that are published no more."""
FOLDERS = [path.parent for folder in (PUBLISHED, RELEASED) for path in sorted(folder.glob("*/study.json"))]
STUDIES = {folder.name: folder for folder in FOLDERS}


def report(folder, tmp_path):
    main(["report", str(folder), "--out", str(tmp_path / "report.html")])
    return (tmp_path / "report.html").read_text()


def row(page, table, name):
    """The text of each cell in a strategy's row."""
    [found] = re.findall(rf'(?s)id="{table}".*?>{name}(\b(?!-).*?)</tr>', page)
    return [re.sub("<.*?>", "", cell).strip() for cell in re.split("</t[hd]>", found)]


@pytest.fixture
def copy(tmp_path):
    return lambda name: Path(shutil.copytree(STUDIES[name], tmp_path / name))


@pytest.mark.parametrize("study", FOLDERS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_the_published_results_of_every_release_give_a_report(study, tmp_path):
    page = report(study, tmp_path)
    assert 'id="conclusions"' in page
    assert not re.search(r"\bnan\b", re.sub(r'src="[^"]*"', "", page))


def test_masks_only_is_not_judged_before_it_has_a_model_and_served_is_explained(tmp_path, capsys):
    page = report(RELEASED / "wcebleedgen", tmp_path)
    dice = pd.read_csv(RELEASED / "wcebleedgen/results.csv").groupby(["strategy", "round"])["dice"].mean()
    gaps = dice["masks-only"] - dice["random"]
    cells = row(page, "ranking", "masks-only")
    assert cells[1] == "n/a"
    assert float(cells[5].replace("−", "-")) == pytest.approx((gaps[1] + 2 * gaps[2] + gaps[3]) / 4, abs=1e-3)
    assert "does by default" in row(page, "methods", "served")[1]
    assert "served: What a server" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("loss", "verdict"), [(0.1, "yes. It is ahead of 2 of 2"), (-0.1, "no. It is ahead of 1 of 2")]
)
def test_deal_needs_its_parts_only_if_every_ablation_is_worse(copy, tmp_path, capsys, loss, verdict):
    rows = pd.read_csv((folder := copy("wcebleedgen")) / "results.csv").query("strategy == 'deal'")
    losses = {"deal-no-discrepancy": 0.1, "deal-no-cam-divergence": loss}
    ablated = [
        rows.assign(strategy=name, dice=rows["dice"] - lost - rows["seed"] / 1000) for name, lost in losses.items()
    ]
    pd.concat([rows, *ablated]).to_csv(folder / "results.csv", index=False)
    report(folder, tmp_path)
    assert f"DEAL needs each of its parts: {verdict}" in capsys.readouterr().out


def test_foreground_random_is_said_to_read_the_ground_truth(tmp_path, capsys):
    page = report(PUBLISHED / "every-strategy", tmp_path)
    assert row(page, "ranking", "foreground-random")[0] == "(reads the ground truth)"
    [line] = [line for line in capsys.readouterr().out.splitlines() if "foreground-random" in line]
    assert line.startswith("foreground-random reads the ground truth")


def test_the_estimates_error_is_reported_also_for_results_that_have_no_range(tmp_path):
    rows = pd.read_csv(PUBLISHED / "heart/results.csv").query("strategy == 'entropy-cover'")
    error = (rows["estimated_dice"] - rows["dice"]).abs().mean()
    cells = row(report(PUBLISHED / "heart", tmp_path), "estimates", "entropy-cover")
    assert f"{error:.3f}" in cells
    assert "n/a" in cells


def test_the_record_and_the_results_alone_give_a_report(copy, tmp_path):
    folder = copy("wcebleedgen")
    (folder / "start.csv").unlink()
    assert "large enough" not in report(folder, tmp_path)


@pytest.mark.parametrize("name", ["heart", "wcebleedgen"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-3], "is cut off in its last line"),
        (lambda text: text[:20], "is cut off in its last line"),
        (lambda text: "".join(text.splitlines(keepends=True)[:-1]), "is cut off: .* lacks its last round"),
        (lambda text: text + "random,0\n", "column fold has an empty cell"),
        (lambda text: text.replace(",0,0,1,", ",0,0,one,"), "column round holds text"),
    ],
)
def test_damaged_results_are_named(copy, tmp_path, name, damage, cause):
    table = copy(name) / "results.csv"
    table.write_text(damage(table.read_text()))
    with pytest.raises(SystemExit, match=rf"results\.csv.* {cause}"):
        report(table.parent, tmp_path)


def test_a_run_that_is_cut_off_counts_as_still_to_do(copy):
    results = Results(copy("heart"))
    before = results.finished_runs()
    *kept, last = (results.folder / "results.csv").read_text().splitlines(keepends=True)
    (results.folder / "results.csv").write_text("".join(kept))
    assert before - results.finished_runs() == {(last.split(",")[0], 3, 0)}


def test_a_damaged_figure_is_named(copy, tmp_path):
    (figures := copy("heart") / "figures").mkdir()
    (figures / "random.npz").write_bytes(b"PK\x03\x04")
    with pytest.raises(SystemExit, match=r"random\.npz is damaged"):
        report(figures.parent, tmp_path)


def test_a_folder_without_results_is_named(tmp_path):
    with pytest.raises(SystemExit, match=r"has no study\.json"):
        report(tmp_path, tmp_path)
