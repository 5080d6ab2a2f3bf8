"""A study's facts in sentences. Each is written only if the state shows that it is true."""

from collections import Counter
from collections.abc import Iterator, Sequence

from nextslice import __version__
from nextslice.model.inference.model import Model
from nextslice.offline.evaluation.facts import Facts
from nextslice.offline.evaluation.scoring import Evaluation
from nextslice.offline.evaluation.summary import ALL_CLASSES, summarise
from nextslice.offline.export.labelled import ONLY_SIGNED

WAYS_IN_WORDS = {
    "drawn": "drawn",
    "rough": "marked roughly",
    "corrected": "corrected from a suggested mask",
    "accepted": "accepted as suggested",
    "imported": "imported",
    "restored": "restored from an earlier version or a second reading",
    ONLY_SIGNED: "accepted as shown when their case was signed",
}
NETWORKS = {
    "unet": "U-Net",
    "convnext": "U-Net with a ConvNeXt encoder",
    "resunet": "U-Net with a ResNet encoder",
}


def methods_paragraph(facts: Facts) -> str:
    """Return a paragraph for a paper's methods."""
    return " ".join([*_data(facts), *_labels(facts), *_training(facts), *_testing(facts)])


def results_in_words(evaluation: Evaluation) -> str:
    """Say how an evaluation's reference was made, and what its figures are."""
    counts = Counter[str](score.labelling for score in evaluation.cases.values())
    ways = {
        "prediction hidden": "labelled with the model's prediction hidden",
        "prediction not hidden": "labelled without the model's prediction being hidden",
        "imported": "imported",
    }
    made = listed([f"{counts[way]} {_were(counts[way])} {words}" for way, words in ways.items() if counts[way]])
    return (
        f"Of the {counted(counts.total(), 'reference mask')}, {made}. Figures are means over patients, with 95% t "
        f"intervals. Surface Dice has a tolerance of {evaluation.tolerance:g} {evaluation.unit}. A structure that "
        "only one of the two masks has counts as a Dice of 0, and has no HD95; one that neither has is left out."
    )


def network_in_words(model: Model) -> str:
    parameters = sum(each.numel() for each in model.network.parameters())
    size = f"{parameters / 1e6:.1f} million" if parameters >= 1e6 else f"{parameters:,}"
    gate = ", behind a classifier of whole frames" if model.extras else ""
    return f"a 2D {NETWORKS[model.card.architecture.network]} of {size} parameters{gate}"


def input_in_words(model: Model) -> str:
    plan = model.card.plan
    fitted = "resized to" if plan.stretch else "resampled to a common pixel size on a grid of"
    scale = "on one fixed scale for all images" if plan.intensity else "image by image"
    return f"Slices were {fitted} {plan.size[0]} × {plan.size[1]} pixels, and their intensities standardised {scale}."


def taught_in_words(facts: Facts) -> str:
    """Say which images the model has learnt from besides the labelled ones, if any."""
    experience = facts.model.card.experience if facts.model else None
    if experience is None:
        return ""
    unlabelled = [case for case, known in zip(facts.cases, facts.known, strict=True) if not known.for_training]
    count = sum(experience.has_learnt_from(case.volume.key) for case in unlabelled)
    sources = [f"the images of {counted(count, 'case')} with no slice labelled one by one"] if count else []
    if facts.round and facts.round.signed_slices:
        sources.append(f"{counted(facts.round.signed_slices, 'slice')} that only a signature had confirmed")
    return f"It also learnt from {listed(sources)}." if sources else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _were(count: int) -> str:
    return "was" if count == 1 else "were"


def _data(facts: Facts) -> Iterator[str]:
    whole = facts.parts["All"]
    slices = f" ({counted(whole.slices, 'slice')})" if whole.slices > whole.cases else ""
    patients = f" of {counted(whole.patients, 'patient')}" if facts.knows_patients else ""
    yield f"The study held {counted(whole.cases, 'case')}{slices}{patients}."


def _labels(facts: Facts) -> Iterator[str]:
    whole = facts.parts["All"]
    if not whole.labelled_slices:
        return
    ways = listed([f"{count:,} {_were(count)} {WAYS_IN_WORDS[way]}" for way, count in facts.ways.items()])
    yield f"Masks of {listed(facts.labels.classes.names)} were kept in nextslice {__version__}, a MONAI Label app."
    yield f"Of {counted(whole.labelled_slices, 'labelled slice')}, {ways}."
    if names := sum(bool(person.signed or person.slices.keys() - {"imported"}) for person in facts.people.values()):
        yield f"The work in the study was done under {counted(names, 'annotator name')}."
    if facts.picked:
        picked = listed([f"{count:,} by {strategy}" for strategy, count in facts.picked.items()])
        yield f"The study itself had chosen {sum(facts.picked.values()):,} of those slices: {picked}."
    if whole.signed:
        yield f"{counted(whole.signed, 'case')} {_were(whole.signed)} signed as a whole."
    if overall := [each for each in facts.agreement if each.first_reader is None]:
        dice = listed([f"{each.dice:.2f} for {each.class_name} ({counted(each.slices, 'slice')})" for each in overall])
        yield f"Blind second readings agreed with the first at a pooled Dice of {dice}."


def _training(facts: Facts) -> Iterator[str]:
    if not (facts.model and facts.round):
        return
    experience = facts.model.card.experience
    cases = f" of {counted(experience.labelled_cases, 'case')}" if experience else ""
    yield (
        f"The model was {network_in_words(facts.model)}, after {counted(facts.round.number, 'round')} of training "
        f"with the recipe {facts.round.recipe} (seed {facts.round.seed})."
    )
    yield f"The last round had {counted(facts.round.training_slices, 'labelled slice')}{cases} to train on."
    if taught := taught_in_words(facts):
        yield taught
    if facts.round.validation_slices:
        yield f"{counted(facts.round.validation_slices, 'further slice')} served for validation."
    yield input_in_words(facts.model)


def _testing(facts: Facts) -> Iterator[str]:
    if test := facts.parts.get("Test"):
        level = f"of {counted(test.patients, 'patient')} " if facts.knows_patients else ""
        yield f"{counted(test.cases, 'case')} {level}{_were(test.cases)} locked away as an internal test set."
    if facts.taken_out:
        yield f"{counted(facts.taken_out, 'case')} had been in the test set and {_were(facts.taken_out)} taken out."
    if not (facts.evaluation and facts.evaluation.scores):
        yield "No model has been scored on a test set."
        return
    yield (
        f"The model was scored on {len(facts.evaluation.cases)} of the test cases, none of which it had been trained "
        "or validated on."
    )
    yield results_in_words(facts.evaluation)


def headline(evaluation: Evaluation) -> str:
    """Return the test result in one sentence."""
    overall = summarise(evaluation)[-1]
    cases = counted(len(evaluation.cases), "test case")
    if (dice := overall.means.get("dice")) is None:
        return f"Neither the labels nor the model have any structure in the {cases}."
    name = "Mean Dice" if overall.name == ALL_CLASSES else "Dice"
    return f"{name} {dice.text}{f' (95% interval {dice.interval})' if dice.interval else ''} on {cases}."
