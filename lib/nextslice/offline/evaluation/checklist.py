"""The topics of CLAIM, the Checklist for Artificial Intelligence in Medical Imaging, and which the report covers."""

from dataclasses import dataclass

from nextslice.offline.evaluation.facts import Facts

NEVER_KNOWN = (
    "The aim and intended use, and whether the study was prospective or retrospective",
    "Where and when the images were taken, with which scanners and protocols",
    "Inclusion and exclusion criteria, how the data were de-identified, and how missing data were handled",
    "The patients' demographic and clinical characteristics, in each part of the data",
    "Why the sample and the test set have the sizes that they have",
    "Each class's definition, and the annotators' qualifications and instructions",
    "Testing on external data, and any analysis of robustness",
    "Limitations, registration, funding, and where the protocol, data and model can be had",
)


@dataclass(frozen=True)
class Checklist:
    """The topics that the report has facts for, and those that the authors must add."""

    covered: list[str]
    lacking: list[str]


def checklist(facts: Facts) -> Checklist:
    """Sort the topics by whether this study has the facts."""
    has_model = facts.model is not None
    has_scores = bool(facts.evaluation and facts.evaluation.scores)
    is_labelled_here = bool(facts.ways) and "imported" not in facts.ways
    topics = {
        "How the data were divided, and how many cases each part has": True,
        "That the parts share no patient": facts.knows_patients and "Test" in facts.parts,
        "Where the reference masks came from, and with which tool they were made": is_labelled_here,
        "Whether the test set's annotators were shown the model's output": has_scores,
        "Variability between annotators": bool(facts.agreement),
        "Preprocessing, the model, and the software": has_model,
        "The metrics, and their uncertainty": has_scores,
        "Performance on an internal test set": has_scores,
        "The cases on which the model failed": has_scores,
    }
    lacking = [topic for topic, is_known in topics.items() if not is_known]
    return Checklist([topic for topic, is_known in topics.items() if is_known], [*lacking, *NEVER_KNOWN])
