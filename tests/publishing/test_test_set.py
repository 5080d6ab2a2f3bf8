"""The locked test set."""

import numpy as np
import pytest
import torch

from nextslice.errors import ConflictError, UserError
from nextslice.labels.service import Sender
from nextslice.methods import parse_settings
from nextslice.model.inference.model import Model
from nextslice.study.case_list import CaseQuery
from nextslice.study.click_examples import ClickExamples
from tests.helpers import Bench, drawn, eventually, save
from tests.publishing.phantoms import AFFINE, TINY, fill, phantom, train


def locked(bench):
    return {row.name for row in bench.study.cases.list(CaseQuery(state="test")).cases}


def mark(bench, name, is_test=True):
    return bench.study.test_set.mark(bench.store.find(name), Sender("ann"), is_test=is_test)


def test_neither_the_labels_nor_the_pixels_of_a_test_case_change_the_model(tmp_path):
    """Whatever a round does, teaching too, must give the same weights if the test cases are shifted."""
    weights = []
    for is_scrambled in (False, True):
        (tmp_path / str(is_scrambled)).mkdir()
        bench = Bench(tmp_path / str(is_scrambled))
        masks = fill(bench, ["a", "b", "unlabelled", "other"])
        for seed, name in enumerate(("labelled-test", "unlabelled-test")):
            voxels, masks[name] = (np.roll(each, 9 * is_scrambled, axis=0) for each in phantom(seed))
            save(bench.images / f"{name}.nii.gz", voxels, AFFINE)
        bench.open(inline=True, test_cases="labelled-test,unlabelled-test", **TINY | {"steps": 8}).study.start()
        for name in ("a", "b", "labelled-test"):
            bench.submit(name, masks[name], slices="all")
        for _ in range(2):
            train(bench)
        record = bench.scheduler.state.record
        model = Model.load(bench.scheduler.state.model_path, torch.device("cpu"))
        weights.append(model.network.state_dict())
        assert (record.training_slices, record.validation_slices) == (8, 0)
        assert not any(map(model.card.experience.has_learnt_from, bench.store.split.test_cases))
        tuned = {view.picture.key for view, _ in ClickExamples(bench.store, bench.study.images).for_tuning(10**6)}
        assert tuned == {bench.store.find(name).volume.key for name in "ab"}
        bench.close()
    assert all(torch.equal(weights[0][name], weights[1][name]) for name in weights[0])


def test_a_share_takes_whole_patients_keeps_them_and_grows_with_the_pool(bench):
    bench.add(*(f"sub-{n}_ses-{visit}" for n in range(10) for visit in "ab")).open(test_cases="20%")
    first = locked(bench)
    assert (len(first), len({name[:-1] for name in first})) == (4, 2)
    assert not bench.store.labels.has_classes
    assert locked(bench.open()) == first

    bench.open(test_cases="0.2")
    late = min(first)[:-1] + "late"
    bench.add(late, *(f"sub-new{n}" for n in range(5))).store.scan()
    assert not bench.store.split.may_learn_from(bench.store.find(late).volume.key)
    bench.study._scan()
    assert first | {late} < locked(bench)
    assert len({name.split("_")[0] for name in locked(bench)}) == 3


def test_no_slice_of_a_test_case_is_asked_for_even_if_it_was_picked_before(bench):
    bench.add("a", "b").open(labels="organ", strategy="random", batch_size=12)
    assert mark(bench, "b") == ["b"]
    asked = [bench.ask() for _ in range(6)]
    assert {each.name for each in asked} == {"a"}
    bench.submit("a", drawn(1), slices="all")
    assert bench.ask() is None


def test_a_case_that_a_model_has_learnt_from_cannot_become_one(trained):
    with pytest.raises(ConflictError, match="c cannot be a test case, as a model has learnt from it"):
        mark(trained, "c")
    with pytest.raises(ConflictError, match="The setting test_cases names t1"):
        mark(trained, "t1", is_test=False)
    assert locked(trained) == {"t1", "t2", "t3"}


def test_a_model_from_another_study_brings_its_cases_along(trained, bench):
    fill(bench, ["a", "new"])
    weights = trained.scheduler.state.model_path
    with pytest.raises(UserError, match="test_cases: a cannot be a test case"):
        bench.open(labels="organ", start_weights=weights, test_cases="a")
    assert locked(bench.open(labels="organ", start_weights=weights, test_cases="50%")) == {"new"}


def test_imported_cases_can_be_locked_until_a_round_has_learnt_from_them(bench):
    for name, mask in fill(bench, ["sub-1_a", "sub-1_b", "sub-2_a"]).items():
        if name != "sub-1_b":
            save(bench.folder / "masks" / f"{name}.nii.gz", mask, AFFINE)
    bench.open(inline=True, import_labels=bench.folder / "masks", test_cases="sub-2_a.nii.gz", **TINY | {"steps": 1})
    bench.study.start()
    train(bench)
    assert bench.scheduler.state.record.training_slices == 4
    with pytest.raises(UserError, match=r"sub-1_b cannot be a test case, as .* from sub-1_a, of the same patient"):
        bench.open(test_cases="sub-1_b")


def test_a_round_that_is_under_way_starts_again_without_a_case_that_is_locked(bench):
    masks = fill(bench, ["a", "b"])
    bench.open(inline=True, **TINY).study.start()
    bench.submit("a", masks["a"], slices="all")
    first = bench.scheduler.train(steps=10**6)
    eventually(lambda: first.job)
    mark(bench, "b")
    second = eventually(lambda: next((task for task in bench.scheduler.active if task is not first and task.job), None))
    assert (first.report.status, second.job.labels_version) == ("STOPPED", bench.study.labels.version)


def test_the_prediction_is_hidden_on_a_test_case_wherever_masks_are_shown(trained):
    study = trained.study
    for name, is_shown in (("d", True), ("t3", False)):
        ref = trained.store.find(name)
        shown = [study.masks.of_volume(ref), study.masks.of_slices(ref, 1, 2), study.masks.of_case(ref, 0, None, None)]
        assert [each.mask.any() for each in shown] == [is_shown] * 3
    for kind in ("prediction", "uncertainty"):
        with pytest.raises(ConflictError, match="hidden"):
            study.previews.picture(ref.case, 1, kind, None)
    eventually(lambda: study.cases.list(CaseQuery()).pending == 0)
    assert study.cases.view(ref).doubt is None


@pytest.mark.parametrize(
    ("text", "share", "names"),
    [
        *((text, 0.2, ()) for text in ("20%", " 20 % ", "0.2", ".2", "0,2", "20,0%")),
        *((text, None, ("a", "b c")) for text in ("a,b c", "a, b c,", '\ufeff"a"\r\nb c\r\n')),
        ("1.2.840.3", None, ("1.2.840.3",)),
    ],
)
def test_the_setting_is_read_as_people_type_it(text, share, names):
    settings = parse_settings({"test_cases": text})
    assert (settings.test_share, settings.test_names) == (share, names)


@pytest.mark.parametrize(("text", "cause"), [("100%", "below 100%"), ("20", "write 20%"), ("a,c", "no case 'c'")])
def test_a_bad_setting_is_named_and_locks_nothing(bench, text, cause):
    with pytest.raises(UserError, match=cause):
        bench.add("a", "b").open(test_cases=text)
    assert locked(bench.open()) == set()
