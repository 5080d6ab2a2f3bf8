"""A study of phantoms with a real worker and a simulated annotator: audits, the estimate, and planted mistakes."""

import numpy as np

from nextslice.cli.demo.phantoms import write_phantoms
from nextslice.images.formats.files import read_file
from nextslice.labels.class_changes import AddClass
from tests.dicom_files import write_series
from tests.helpers import AFFINE, drawn, noise

CONF = {"labels": "organ,lesion", "auto_train": False, "threads": 1, "width": 8, "max_size": 32, "draw_map": False}
SLIPS = {
    "shifted": lambda plane: np.roll(plane, 10, axis=0),
    "missing": np.zeros_like,
    "swapped": lambda plane: np.array([0, 2, 1], np.uint8)[plane],
}


def test_a_study_from_its_first_audit_to_a_fresh_start(bench):
    def truth(name):
        return read_file(bench.folder / "labels" / f"{name}.nii.gz").voxels[0]

    def true_dice(number):
        pairs = [
            (bench.scheduler.state.predictor.of_case(case, study.classes.current) == number, truth(case.name) == number)
            for case in study.images.dataset.cases[2:]
        ]
        return np.mean([2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) for ours, theirs in pairs])

    def listed():
        return {(card.volume, card.slice): card.reason for card in study.dashboard.overview().suspects.first}

    write_phantoms(bench.folder, 9)
    study = bench.open(**CONF).study
    study.start()
    names = [case.name for case in study.images.dataset.cases]
    for name in names[:2]:
        bench.submit(name, truth(name), slices=list(range(3, 11)))
    study.rounds.train(steps=150, wait=True)
    assert study.dashboard.status().advice.message.startswith("No slice with organ or lesion has been checked yet.")

    # One request in eight is an audit, unless another strategy is asked for by name.
    requests = [bench.ask("default") for _ in range(16)]
    assert [request.strategy for request in requests] == (["entropy-cover"] * 7 + ["audit"]) * 2
    others = [bench.ask("random") for _ in range(8)]
    assert {request.strategy for request in others} == {"random"}
    for request in requests + others:
        bench.submit(request.id, truth(request.name))
    checked = {number: true_dice(number) for number in (1, 2)}
    assert study.rounds.train(steps=40, wait=True).details[0].startswith("Round 2 learnt from 40 slices")
    advice = study.dashboard.status().advice
    for number, each in enumerate(advice.classes, 1):
        # The checks are of the first model, so the estimate may lag behind a leap, but must not run ahead of it.
        assert checked[number] - 0.15 < each.estimated_dice < true_dice(number) + 0.05

    # Slips among good labels are listed, and stay so while the model learns them.
    planted = {}
    for name, kind in zip(names[3:], list(SLIPS) * 2, strict=True):
        mask = truth(name).copy()
        free = [i for i in np.argsort(-np.count_nonzero(mask, axis=(0, 1))) if i not in bench.labels(name).confirmed]
        planted[name, int(free[0])], mask[..., free[0]] = kind, SLIPS[kind](mask[..., free[0]])
        bench.submit(name, mask, slices=[int(index) for index in free[:3]])
    study.rounds.train(steps=40, wait=True)
    found = listed()
    assert len(found.keys() & planted) >= max(0.8 * len(planted), len(found) / 2)

    # Each comes with what the model saw before it had learnt the slip.
    compared = []
    for (name, index), kind in planted.items():
        if kind == "shifted" and (name, index) in found:
            seen = study.model.disagreement(study.images.find(name).on_disk(), index).mask
            true, wrong = (mask[..., index] == seen.max() for mask in (truth(name), bench.final(name)))
            assert np.count_nonzero((seen > 0) != true) < np.count_nonzero((seen > 0) != wrong) / 2
            compared.append(name)
    assert compared

    # One that a person has looked at stays off the list, even if they leave it as it is.
    name, index = checked = next(at for at in planted if at in found)
    bench.answer(name, index, bench.final(name)[..., index])
    assert checked not in listed()
    for _ in range(2):
        study.rounds.train(steps=1, wait=True)
        assert found.keys() & planted.keys() - {checked} <= listed().keys() - {checked} == listed().keys()
    overview = study.dashboard.overview()
    assert (
        overview.status.advice.estimated_dice
        == overview.rounds[-1].estimated_dice
        != overview.rounds[-3].estimated_dice
    )

    # Figures follow their classes when a restart lists those in another order, and so do the checks behind them.
    before, reasons = overview.status.advice.classes, listed()
    assert before[0].checked != before[1].checked
    study = bench.open(**CONF | {"labels": "lesion,organ"}).study
    assert (study.dashboard.status().advice.classes, listed()) == (before[::-1], reasons)
    study.start()
    study.rounds.train(steps=1, wait=True)
    overview = study.dashboard.overview()
    assert [each.checked for each in overview.status.advice.classes] == [each.checked for each in before[::-1]]

    # Other images, or another class, leave nothing of the estimate.
    bench.add(*"abcdef").study.images.rescan()
    assert study.dashboard.status().advice.message.startswith("Many images have come or gone")
    for path in bench.images.glob("?.nii.gz"):
        path.unlink()
    study.images.rescan()
    assert study.dashboard.status().advice == overview.status.advice
    study.classes.change(AddClass(name="cyst"), author="a")
    for _ in range(2):
        advice = study.dashboard.status().advice
        assert [advice.estimated_dice, *(each.estimated_dice for each in advice.classes)] == [None] * 4
        assert "no example of cyst" in advice.message
        study.rounds.train(steps=1, wait=True)


def test_a_patients_series_are_on_one_side_of_validation(bench):
    for number in range(60):
        write_series(bench.images / str(number), noise(number, (12, 10, 2)), AFFINE, PatientID=f"P{number // 2}")
    split = bench.open().store.split
    by_folder = {int(case.source.paths[0].parent.name): case for case in split.dataset.cases}
    reserved = {number for number, case in by_folder.items() if split.is_reserved(case.volume.key)}
    assert set() < reserved == {number ^ 1 for number in reserved}

    first = min(reserved)
    assert bench.submit(by_folder[first].name, drawn(0, shape=(12, 10, 2))).event.side == "training"
    assert not bench.store.split.is_reserved(by_folder[first ^ 1].volume.key)
