"""Studies as earlier releases left them. Each archive holds generated images, a state, and the masks that it gave."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from nextslice.cli import main
from nextslice.dataset.state import migrations
from nextslice.dataset.state.accounts import Accounts
from nextslice.dataset.state.database import FILE_NAME
from nextslice.images.formats.files import read_file
from nextslice.labels.class_changes import MergeClass, UnmergeClass
from nextslice.offline.maintenance.check import check
from nextslice.offline.maintenance.rebuild import rebuild
from tests.helpers import drawn

RELEASED = Path(__file__).with_name("released")
QUICK = {"auto_train": False, "steps": 2, "width": 4, "draw_map": False}


def unpacked(bench, release):
    """Unpack a release's study into the bench, and return what that release said of it."""
    shutil.unpack_archive(RELEASED / f"{release}.zip", bench.folder)
    return json.loads((bench.folder / "seen.json").read_text()) | dict(np.load(bench.folder / "seen.npz"))


@pytest.fixture
def seen(bench):
    return unpacked(bench, "0.2.0")


def label_files(bench):
    return {path: path.read_bytes() for path in bench.state.glob("labels/*/*")}


def stored_format(bench):
    with closing(sqlite3.connect(bench.state / FILE_NAME)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def without_strays(bench, name, shown):
    """Earlier releases showed a predicted tumour of the liver even where a label says that there is no liver."""
    labels = bench.store.labels.now()
    shown = shown.copy()
    work = bench.labels(name).drafts | bench.labels(name).confirmed
    for index, history in work.items() if labels.classes.outer_classes(2) else ():
        shown[:, :, index][labels.coverage(history, index).flags(1) & (labels.label(history, index) == 0)] = 0
    return shown


def assert_whole(bench, seen):
    study = bench.open(**QUICK).study
    assert (study.classes.current.names, study.dashboard.status().error) == (("Liver", "tumour"), None)
    for name, then in seen["labels"].items():
        ref = study.images.find(name)
        now = study.labels.info(ref).model_dump(mode="json")
        assert {key: now[key] for key in then if key != "versions"} == {
            k: v for k, v in then.items() if k != "versions"
        }
        for old, new in zip(then["versions"], now["versions"], strict=True):
            assert {key: new[key] for key in old} == old
            assert np.array_equal(study.masks.label(ref, old["id"]).mask, seen[f"version_{old['id']}"])
        assert np.array_equal(bench.final(name), seen[f"final_{name}"])
        if not bench.labels(name).reshapings:  # what these do to a prediction is worked out, not stored
            assert np.array_equal(bench.uncarried(name), without_strays(bench, name, seen[f"shown_{name}"]))
    assert check(bench.state).problems == []


def test_a_study_of_0_1_0_opens_whole_and_goes_on(bench):
    shutil.unpack_archive(RELEASED / "0.1.0.zip", bench.folder)
    seen, study = np.load(bench.folder / "seen.npz"), bench.open(auto_train=False, steps=2, draw_map=False).study
    assert (study.classes.current.names, study.dashboard.status().error) == (("liver",), None)
    assert np.array_equal(bench.final("a"), seen["final"])
    assert np.array_equal(bench.uncarried("a"), seen["shown"])
    assert 0 < seen["prediction"].mean() < 1
    assert np.array_equal(study.masks.of_volume(study.images.find("b")).mask, seen["prediction"])

    [index] = study.images.find(str(seen["request"])).assignment.slices
    bench.submit(str(seen["request"]), drawn(index))
    study.start()
    assert study.rounds.train(wait=True).details[0].startswith("Round 2 learnt from 3 slices")
    assert check(bench.state).problems == []


def test_a_study_of_0_2_0_opens_whole_and_goes_on(bench, seen):
    files, request = label_files(bench), seen["request"]

    # A viewer still holds the mask that 0.2.0 sent it. Its unchecked prediction must not pass for anyone's work.
    event = bench.open(**QUICK, labels="Liver,tumour").submit(request["id"], seen[f"shown_{request['volume']}"]).event
    assert (event.confirmed, event.drafts) == (dict.fromkeys(request["slices"], "accepted"), ())

    assert Accounts(bench.state).all()[seen["account"][0]].accepts(seen["account"][1])
    bench.study.start()
    assert bench.study.rounds.train(wait=True).details[0].startswith("Round 2 learnt from 7 slices")
    assert files.items() <= label_files(bench).items()


def test_its_history_drafts_skips_and_model_are_as_they_were_also_after_a_rebuild(bench, seen):
    assert_whole(bench, seen)
    bench.close()
    rebuild(bench.state)
    assert_whole(bench, seen)


def test_an_interrupted_migration_loses_nothing_and_runs_again(bench, seen, monkeypatch):
    convert, calls = migrations.event, iter(range(100))

    def dies_halfway(stored):
        if next(calls) == 6:
            raise KeyboardInterrupt
        return convert(stored)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(migrations, "event", dies_halfway)
        bench.open()
    assert stored_format(bench) == 1
    assert_whole(bench, seen)


def test_commands_read_it_without_migrating_it(bench, seen):
    words = [str(bench.images), "--state-dir", str(bench.state)]
    main(["check", *words])
    for command in ("export --masks confirmed", "predict", "backup"):
        main([*command.split(), *words, "--out", str(bench.folder / command.split()[0])])
    assert stored_format(bench) == 1
    assert np.array_equal(read_file(bench.folder / "export/b.nii.gz").voxels[0], seen["final_b"])
    unlabelled = np.s_[:, :, 3:]
    assert np.array_equal(
        read_file(bench.folder / "predict/c.nii.gz").voxels[0][unlabelled], seen["shown_c"][unlabelled]
    )
    bench.state = bench.folder / "backup"
    assert_whole(bench, seen)


def test_a_study_of_0_3_0_keeps_its_signature_conflict_reading_and_roles_also_after_a_rebuild(bench):
    seen = unpacked(bench, "0.3.0")
    for _ in range(2):
        assert_whole(bench, seen)
        study = bench.study
        assert {name: study.cases.view(study.images.find(name)).state for name in seen["states"]} == seen["states"]
        assert study.readings.summary().model_dump(mode="json")["agreement"] == seen["agreement"]
        bench.close()
        rebuild(bench.state)
    account = Accounts(bench.state).all()[seen["account"][0]]
    assert (account.accepts(seen["account"][1]), account.role) == (True, "reviewer")
    bench.open(**QUICK).study.start()
    assert bench.study.rounds.train(wait=True).details[0].startswith("Round 2 learnt from")


def assert_shows_its_labels(bench, name, mask):
    """What labels carry to the rest of an unsigned case is worked out, not stored, and may get better."""
    labels = bench.store.labels.now()
    for index, history in bench.labels(name).confirmed.items():
        coverage = labels.coverage(history, index)
        for number in coverage.regions:
            ours, theirs = (labels.classes.pixels_of(each[:, :, index], number) for each in (mask, bench.final(name)))
            assert np.array_equal(ours[coverage.flags(number)], theirs[coverage.flags(number)])


def test_a_study_with_boxes_signatures_removals_readings_and_a_merge_opens_whole_and_goes_on(bench):
    seen = unpacked(bench, "108a81f")
    files = label_files(bench)
    for _ in range(2):
        assert_whole(bench, seen)
        study = bench.study
        for name, state in seen["states"].items():
            ref = study.images.find(name)
            assert study.cases.view(ref).state == state
            assert sorted(bench.labels(name).for_training) == seen["trains"][name]
            mask, then = study.cases.mask(ref).mask, seen[f"complete_{name}"]
            assert_shows_its_labels(bench, name, mask)
            assert name in ("a", "b") or np.array_equal(mask, then)
        assert [each.kind for each in bench.labels("e").removals] == ["end", "island"]
        assert study.readings.summary().model_dump(mode="json")["agreement"] == seen["agreement"]
        classes = study.classes.summaries().model_dump(mode="json", exclude={"classes": {"__all__": {"merged_names"}}})
        assert classes["classes"] == seen["classes"]
        assert {key: study.images.find(key).assignment.strategy for key in seen["requests"]} == seen["requests"]
        bench.close()
        rebuild(bench.state)
    assert (stored_format(bench), label_files(bench)) == (3, files)

    # Its merge left the tumour unknown on every older label. Undoing it, and saying that the two are one, mends that.
    study = bench.open(**QUICK, labels="Liver=1,tumour=4").study
    assert bench.known("a", 1) == {1}
    study.classes.change(UnmergeClass(id="lesion"), author="ann")
    study.classes.change(MergeClass(id="lesion", into="tumour", is_same_structure=True), author="ann")
    assert (bench.known("a", 1), bool(bench.labels("c").signed(study.classes.current))) == ({1, 2}, True)
    study.start()
    assert study.rounds.train(wait=True).details[0].startswith("Round 2 learnt from 12 slices")


def test_a_study_of_0_4_0_keeps_its_rough_labels_sheet_hint_and_test_case_also_after_a_rebuild(bench):
    seen = unpacked(bench, "0.4.0")
    files = label_files(bench)
    for _ in range(2):
        bench.open(**QUICK)
        assert [bench.labels(name).rough for name in "ab"] == [[3], [0]]
        assert (bench.labels("b").present, bench.labels("e").is_test_case) == ({4}, True)
        assert [sorted(hint.covers) for hint in bench.labels("f").hints] == [[1, 2, 3, 4]]
        assert bench.labels("c").signature
        assert_whole(bench, seen)
        bench.close()
        rebuild(bench.state)
    assert label_files(bench) == files
    bench.open(**QUICK).study.start()
    assert bench.study.rounds.train(wait=True).details[0].startswith("Round 2 learnt from")
