"""Rough labels and sheets, where they meet training, cases and exports."""

import numpy as np
import pytest

from nextslice.cli import main
from nextslice.dataset.cases import SliceId
from nextslice.labels.assignments import Purpose
from nextslice.labels.service import Sender
from nextslice.study.presence import PICTURES, Judged
from tests.helpers import SHAPE, drawn

PLANE = drawn(0)[:, :, 0]
BLANK = np.zeros_like(PLANE)


def export(bench, *words):
    main(["export", str(bench.images), "--state-dir", str(bench.state), "--out", str(bench.folder / "out"), *words])


def after_empty_answers(bench, count=3, **conf):
    """Return a request that comes after some empty answers."""
    bench.add(*"abcde").open(labels="organ", auto_train=False, strategy="random", **conf)
    for _ in range(count):
        request = bench.ask()
        bench.answer(request.id, request.slices[0], BLANK)
    return bench.store.find(bench.ask().id)


def judged(sheet, present):
    return [Judged(key=each.key, index=each.index, is_present=row in present) for row, each in enumerate(sheet.slices)]


def test_a_rough_label_trains_tests_nothing_and_is_shown_for_checking(bench):
    bench.add("a").open(labels="organ", auto_train=False)
    bench.answer("a", 1, PLANE)
    bench.answer("a", 2, PLANE, is_rough=True)
    ref = bench.store.find("a")
    worth = bench.labels("a").supervision(2)
    assert (worth.weight, worth.can_test, bench.study.dashboard.status().rough_slices) == (1, False, 1)
    assert 2 in bench.study.cases.view(ref).doubtful
    assert 1 not in bench.study.cases.view(ref).doubtful

    bench.answer("a", 2, PLANE)
    assert bench.labels("a").supervision(2).can_test
    assert 2 not in bench.study.cases.view(ref).doubtful


def test_an_export_never_drops_a_rough_label_in_silence(bench):
    bench.add("a", "b").open(labels="organ", auto_train=False)
    bench.submit("a", drawn(1), slices="all")
    bench.submit("b", drawn(1), slices="all", is_rough=True)
    with pytest.raises(SystemExit, match=f"{SHAPE[2]} slice.s. have only a rough label"):
        export(bench)
    bench.sign("b")
    export(bench)
    assert {"a.nii.gz", "b.nii.gz"} <= {path.name for path in (bench.folder / "out").iterdir()}


@pytest.mark.parametrize(("count", "conf"), [(2, {}), (3, {"questions": "exact"}), (3, {"recipe": "paper"})])
def test_no_sheet_comes_before_requests_prove_empty_or_where_outlines_are_wanted(bench, count, conf):
    ref = after_empty_answers(bench, count, **conf)
    assert not bench.study.presence.before(ref).slices


def test_a_sheet_answers_for_the_empty_picks_once_and_the_others_are_asked_for(bench):
    ref = after_empty_answers(bench)
    sheet = bench.study.presence.before(ref)
    slices = [SliceId(each.key, each.index) for each in sheet.slices]
    assert (len(set(slices)), slices[:1]) == (PICTURES, ref.assignment.slice_ids)
    for _ in range(2):
        bench.study.presence.answer(judged(sheet, {3, 7}), sheet.classes, Sender("ann", "sheet"))
    assert bench.study.labels.version == 3 + PICTURES

    bench.open(labels="organ", auto_train=False, strategy="random")
    index = bench.store.labels.index
    assert [row for row, at in enumerate(slices) if not index.is_confirmed(at)] == [3, 7]
    assert bench.study.dashboard.status().rough_slices == PICTURES - 2
    requests = [bench.ask(), bench.ask(), bench.ask()]
    assert [each.slice_ids[0] for each in requests[:2]] == [slices[3], slices[7]]
    assert all(each.purpose is Purpose.LEARNING for each in requests)
    assert [bool(bench.study.presence.before(bench.store.find(each.id)).slices) for each in requests] == [0, 0, 1]


def test_a_glance_never_replaces_a_label_or_a_draft_that_came_meanwhile(bench):
    ref = after_empty_answers(bench)
    sheet = bench.study.presence.before(ref)
    labelled, drafted = sheet.slices[4:6]
    bench.answer(labelled.name, labelled.index, PLANE, author="bo")
    bench.answer(drafted.name, drafted.index, PLANE, author="bo", is_draft=True)
    bench.study.presence.answer(judged(sheet, ()), sheet.classes, Sender("ann", "sheet"))
    assert np.array_equal(bench.final(labelled.name)[:, :, labelled.index], PLANE)
    assert drafted.index in bench.labels(drafted.name).drafts
    assert not any(known.conflicts for known in bench.store.labels.index.volumes.values())


def test_a_slip_on_a_sheet_changes_no_other_slice_and_is_shown_for_checking(bench):
    bench.add("a").open(labels="organ", auto_train=False)
    for index in (1, 4):
        bench.answer("a", index, np.pad(np.ones((10, 8), np.uint8), 1))
    ref = bench.store.find("a")
    before = bench.study.cases.view(ref)
    slip = Judged(key=ref.volume.key, index=3, is_present=False)
    bench.study.presence.answer([slip], bench.study.classes.current.ids, Sender("ann", "sheet"))
    after = bench.study.cases.view(ref)
    assert all(before.areas[1:5])
    assert after.areas == [*before.areas[:3], 0, *before.areas[4:]]
    assert 3 in after.doubtful


def answered(bench, count, *, is_rough):
    """Answer so many requests, and return what each was for."""
    purposes = []
    for _ in range(count):
        request = bench.ask("default")
        purposes.append(request.purpose)
        bench.answer(request.id, request.slices[0], PLANE, is_rough=is_rough and request.purpose is Purpose.LEARNING)
    return purposes


@pytest.mark.parametrize("strategy", ["entropy-cover", "random"])
def test_while_answers_are_rough_picks_are_random_and_audits_wait_until_they_tell_something(bench, strategy):
    conf = {"labels": "organ", "strategy": strategy, "auto_train": False, "draw_map": False, "validation": False}
    bench.add(*"abcdefghijklmnopqrstuvwxyz").open(inline=True, width=4, threads=1, **conf).study.start()
    answered(bench, 8, is_rough=True)
    assert bench.study.rounds.train(steps=2, wait=True).status == "DONE"
    assert bench.ask("default").reason.startswith("Chosen at random")
    assert Purpose.AUDIT not in answered(bench, 40, is_rough=True)
    assert answered(bench, 48, is_rough=True).count(Purpose.AUDIT) == 12

    answered(bench, 8, is_rough=False)
    assert bench.study.rounds.train(steps=2, wait=True).status == "DONE"
    assert bench.scheduler.state.has_estimate
    assert answered(bench, 16, is_rough=False).count(Purpose.AUDIT) == (0 if strategy == "random" else 2)
    assert bench.ask("default").reason.startswith("Chosen at random") == (strategy == "random")


def test_glances_at_a_sheet_are_not_taken_for_rough_answers(bench):
    ref = after_empty_answers(bench)
    sheet = bench.study.presence.before(ref)
    bench.study.presence.answer(judged(sheet, ()), sheet.classes, Sender("ann", "sheet"))
    assert not bench.store.labels.index.is_answered_roughly
