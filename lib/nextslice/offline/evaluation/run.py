"""`nextslice evaluate`: scoring a study's model, or any masks, on its test cases."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from rich.progress import track

from nextslice.arrays import Mask
from nextslice.dataset.cases import Case
from nextslice.durable import write_text
from nextslice.errors import UserError
from nextslice.images.image import Image
from nextslice.labels.labels import LabelView
from nextslice.labels.patients import Patients
from nextslice.labels.snapshot import Snapshot
from nextslice.model.inference.model import Model
from nextslice.model.networks.devices import choose_device
from nextslice.offline.evaluation.others import OtherMasks
from nextslice.offline.evaluation.scoring import Evaluation, evaluate, finished_test_cases
from nextslice.offline.evaluation.summary import cases_table, in_lines, summary_table
from nextslice.offline.evaluation.words import results_in_words
from nextslice.offline.export.folder import filling
from nextslice.offline.export.model import masks_of, newest_model

with_progress = partial(track, description="Scoring", transient=True)


def evaluate_model(
    study: Snapshot,
    labels: LabelView,
    model: Model,
    cases: Sequence[Case],
    *,
    tolerance: float | None = None,
    progress: Callable[[Sequence[Case]], Iterable[Case]] = iter,
) -> Evaluation:
    """Score a model as it would segment new scans: with nothing that the study knows of these cases."""
    predict = masks_of(model, labels.classes, None)
    experience = model.card.experience

    def mask_of(case: Case, image: Image) -> Mask:
        patient = Patients.of(study.dataset).volumes_with(case.volume.key)
        if experience and any(map(experience.has_learnt_from, patient)):
            raise UserError("the model has learnt from this patient")
        return predict(image, case.volume.axis)

    return evaluate(study, labels, cases, mask_of, tolerance=tolerance, progress=progress)


def write_evaluation(
    study: Snapshot, out: Path, *, masks: Path | None, tolerance: float | None, unsigned: bool, device: str
) -> tuple[str, list[str]]:
    """Fill the folder `out`. Returns the summary in words, and the cases that could not be scored."""
    labels = study.labels.now()
    marked = [case for case in study.dataset.cases if labels.index.of(case.volume.key).is_test_case]
    if not marked:
        raise UserError("The study has no test case. Serve it with --conf test_cases 20%, or mark some in its list.")
    if not (cases := finished_test_cases(study, labels, unsigned=unsigned)):
        hint = "" if unsigned else " To use those that are wholly labelled, as by an import, add --unsigned."
        raise UserError(f"None of the {len(marked)} test case(s) is signed yet.{hint}")
    with filling(out, outside=[study.paths.images, study.paths.state]) as folder:
        if masks:
            others = OtherMasks(masks, study)
            scored = f"The masks in {masks.resolve().name}"
            notes = others.notes
            result = evaluate(
                study, labels, cases, lambda case, image: others.of(case), tolerance=tolerance, progress=with_progress
            )
        else:
            model = newest_model(study, choose_device(device))
            scored = "The study's newest model"
            notes = []
            result = evaluate_model(study, labels, model, cases, tolerance=tolerance, progress=with_progress)
        if not result.scores:
            raise UserError("\n  ".join(["No test case could be scored:", *result.problems, *notes]))
        lines = [
            f"{scored}, on {len(result.cases)} of {len(marked)} test case(s), of {result.patients} patient(s):",
            *(f"  {line}" for line in in_lines(result)),
            results_in_words(result),
            *notes,
        ]
        write_text(folder / "cases.csv", cases_table(result))
        write_text(folder / "summary.csv", summary_table(result))
        left_out = ["", "Left out:", *result.problems] if result.problems else []
        write_text(folder / "README.txt", "\n".join([*lines, *left_out, ""]))
    return "\n".join(lines), result.problems
