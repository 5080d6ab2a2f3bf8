"""Scores on the test set, and the report and the model card that carry them."""

import html
import re

import numpy as np
import pytest
import torch
from monai.metrics import compute_hausdorff_distance, compute_surface_dice
from scipy import stats

from nextslice.labels.service import Sender
from nextslice.labels.snapshot import Snapshot
from nextslice.offline.evaluation.report import model_card
from nextslice.offline.export.model import newest_model
from tests.helpers import AFFINE, SHAPE, drawn, save
from tests.publishing.phantoms import command, finish, table


def block(width, value=1):
    mask = np.zeros(SHAPE, np.uint8)
    mask[2 : 2 + width, 2:8, 1:5] = value
    return mask


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.read_text())).split())


@pytest.fixture
def signed(bench):
    """Three patients, the first with two scans, each with a liver that is 8 voxels wide."""
    widths = {"sub-1_a": 8, "sub-1_b": 8, "sub-2_a": 4, "sub-3_a": 0}
    bench.add("training", *widths).open(labels="liver,tumour", test_cases=",".join(widths))
    for name, width in widths.items():
        finish(bench, name, block(8))
        save(bench.folder / "theirs" / f"{name}.nii.gz", block(width))
    return bench


def test_any_masks_are_scored_as_monai_scores_them_and_each_patient_counts_once(signed, tmp_path):
    out = command(signed, "evaluate", "--masks", tmp_path / "theirs", "--tolerance", 2, out=tmp_path / "out")
    rows = {(row["case"], row["class"]): row for row in table(out / "cases.csv")}
    half = rows["sub-2_a", "liver"]
    pair = [torch.from_numpy(block(width))[None, None] for width in (4, 8)]
    about = {"include_background": True, "spacing": (1.25, 1.25, 4.0)}
    assert [float(half[name]) for name in ("dice", "surface_dice", "hd95", "volume_error_ml")] == pytest.approx(
        [
            2 / 3,
            compute_surface_dice(*pair, [2], **about).item(),
            compute_hausdorff_distance(*pair, percentile=95, **about).item(),
            -96 * 6.25 / 1000,
        ],
        rel=1e-4,
    )
    assert [rows["sub-3_a", "liver"][name] for name in ("dice", "surface_dice", "hd95")] == ["0", "0", ""]
    assert rows["sub-1_a", "tumour"]["dice"] == ""
    assert rows["sub-1_a", "liver"]["patient"] == rows["sub-1_b", "liver"]["patient"] != half["patient"]

    summary = {row["metric"]: row for row in table(out / "summary.csv") if row["class"] == "liver"}
    assert float(summary["dice"]["mean"]) == pytest.approx((1 + 2 / 3 + 0) / 3, abs=1e-5)
    assert (summary["dice"]["patients"], summary["dice"]["cases"], summary["dice"]["missed"]) == ("3", "4", "1")
    interval = stats.ttest_1samp([0, -0.6, -1.2], 0).confidence_interval()
    assert [float(summary["volume_error_ml"][end]) for end in ("low", "high")] == pytest.approx(interval, abs=1e-4)


def test_a_test_case_without_a_usable_mask_is_named_and_the_command_fails(signed, tmp_path):
    (tmp_path / "theirs/sub-2_a.nii.gz").unlink()
    save(tmp_path / "theirs/sub-3_a.nii.gz", block(8), 2 * AFFINE)
    with pytest.raises(SystemExit, match=r"(?s)2 test case.*sub-2_a: it has no mask.*sub-3_a"):
        command(signed, "evaluate", "--masks", tmp_path / "theirs", out=tmp_path / "out")
    assert "on 2 of 4 test case(s)" in (tmp_path / "out/README.txt").read_text()


def test_only_signed_test_cases_count_unless_asked_and_the_labelling_is_told(bench, tmp_path):
    def scored(*words):
        out = command(bench, "evaluate", "--masks", tmp_path / "theirs", *words, out=tmp_path / f"out{len(words)}")
        return {row["case"]: row["labelling"] for row in table(out / "cases.csv")}

    bench.add("blind", "helped", "imported", "other").open(labels="liver")
    with pytest.raises(SystemExit, match="no test case"):
        scored()
    for name in ("blind", "helped", "imported"):
        save(tmp_path / "theirs" / f"{name}.nii.gz", block(8))
    save(tmp_path / "masks/imported.nii.gz", block(8))
    bench.open(test_cases="helped,imported", test_blind=False, import_labels=tmp_path / "masks")
    with pytest.raises(SystemExit, match=r"None of the 2 test case.*--unsigned"):
        scored()
    bench.submit("helped", drawn(1), slices=[1])
    bench.open().study.test_set.mark(bench.store.find("blind"), Sender("ann"), is_test=True)
    for name in ("blind", "helped", "other"):
        finish(bench, name, block(8))
    assert scored() == {"blind": "prediction hidden", "helped": "prediction not hidden"}
    assert scored("--unsigned")["imported"] == "imported"


def test_the_report_and_the_model_card_give_the_dice_of_the_masks_that_predict_writes(trained, tmp_path):
    masks = command(trained, "predict", out=tmp_path / "masks")
    own = command(trained, "evaluate", out=tmp_path / "own")
    again = command(trained, "evaluate", "--masks", masks, out=tmp_path / "again")
    assert table(own / "cases.csv") == table(again / "cases.csv")
    dice = float(table(own / "summary.csv")[0]["mean"])
    assert dice > 0.7

    page = command(trained, "report", out=tmp_path / "report.html")
    text = text_of(page)
    for fact in (
        f"Dice {dice:.3f} (95% interval",
        "The study held 8 cases (32 slices).",
        "4 cases were signed",
        "12 labelled slices of 3 cases to train on",
        "3 cases were locked away",
        "Of the 2 reference masks, 2 were labelled with the model's prediction hidden.",
        "Training 3 12 12 2 Test 3 12 8 2 Without a label 2 8 0 0",
        "<b>ann 20 4",
    ):
        assert fact in text
    assert "Variability between annotators" in text.partition("For you to add")[2]
    assert page.read_text().count("data:image/png") == sum(float(row["dice"]) < 1 for row in table(own / "cases.csv"))

    study = Snapshot(trained.images, trained.state)
    card = model_card(study, newest_model(study, torch.device("cpu")))
    assert all(fact in card for fact in (f"organ: Dice {dice:.3f}", "12 labelled slices of 3 cases", "Hounsfield"))
    assert not re.search(r"\b(ann|t1)\b", card)


def test_a_study_with_nothing_to_show_claims_nothing(bench, tmp_path):
    bench.add("a", "b").open()
    text = text_of(command(bench, "report", out=tmp_path / "report.html"))
    assert "Methods The study held 2 cases (12 slices). No model has been scored on a test set. Data" in text
    assert "Performance on an internal test set" in text.partition("For you to add")[2]
