"""The report on a study: one HTML page that needs no other file and no network. And a bundle's model card."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from nextslice import __version__
from nextslice.errors import UserError
from nextslice.labels.snapshot import Snapshot
from nextslice.model.inference.model import Model
from nextslice.model.networks.devices import choose_device
from nextslice.offline.evaluation import pictures, summary, words
from nextslice.offline.evaluation.checklist import checklist
from nextslice.offline.evaluation.facts import Facts
from nextslice.offline.evaluation.run import evaluate_model
from nextslice.offline.evaluation.scoring import Evaluation, finished_test_cases
from nextslice.offline.export.model import newest_model
from nextslice.rounds.estimate.dice_estimate import Range
from nextslice.rounds.records import Rounds

TEMPLATES = Environment(
    loader=PackageLoader("nextslice.offline", "evaluation"),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True)
class Report:
    """The page, and its main finding in a sentence."""

    html: str
    headline: str


def study_report(study: Snapshot, *, device: str, unsigned: bool = False) -> Report:
    """Report on a study, and score its newest model on the signed test cases. See `finished_test_cases`."""
    if not study.dataset.cases:
        raise UserError("The study has no images, so there is nothing to report.")
    has_model = Rounds(study.database, study.paths.state).latest is not None
    facts = _facts(study, newest_model(study, choose_device(device)) if has_model else None, unsigned=unsigned)
    scored = facts.evaluation if facts.evaluation and facts.evaluation.scores else None
    headline = words.headline(scored) if scored else _why_no_result(facts)
    html = TEMPLATES.get_template("report.html").render(
        **_shared(facts),
        headline=headline,
        summaries=summary.summarise(scored) if scored else [],
        metrics=summary.METRICS,
        dice_figure=_dice_figure(scored) if scored else None,
        worst=[(each, pictures.outlined(each.picture)) for each in scored.worst] if scored else [],
        checklist=checklist(facts),
    )
    return Report(html, headline)


def model_card(study: Snapshot, model: Model) -> str:
    """Describe a study's newest model in Markdown. It names no case and no person."""
    facts = _facts(study, model, unsigned=False)
    scored = facts.evaluation if facts.evaluation and facts.evaluation.scores else None
    return TEMPLATES.get_template("model_card.md").render(
        **_shared(facts), results=list(summary.in_lines(scored)) if scored else []
    )


def _facts(study: Snapshot, model: Model | None, *, unsigned: bool) -> Facts:
    labels = study.labels.now()
    cases = finished_test_cases(study, labels, unsigned=unsigned)
    return Facts(study, labels, model, evaluate_model(study, labels, model, cases) if model and cases else None)


def _shared(facts: Facts) -> dict[str, object]:
    experience = facts.model.card.experience if facts.model else None
    return {
        "facts": facts,
        "words": words,
        "channels": experience.channel_names if experience else (),
        "estimate": _estimate(facts),
        "today": datetime.now(UTC).date().isoformat(),
        "software": f"nextslice {__version__}, MONAI {version('monai')} and PyTorch {version('torch')}",
    }


def _estimate(facts: Facts) -> Range | None:
    """The newest round's, unless it is about other classes or another pool than today's."""
    record = facts.round
    if not (record and record.assessment and record.class_edition == facts.labels.classes.edition):
        return None
    return record.assessment.estimate.range if record.assessment.evidence.fits(facts.study.dataset.by_key) else None


def _why_no_result(facts: Facts) -> str:
    if "Test" not in facts.parts:
        return "There is no test result, as the study has no test case."
    if facts.model is None:
        return "There is no test result, as the study has no model yet."
    return f"There is no test result, as no test case {'could be scored' if facts.evaluation else 'is signed yet'}."


def _dice_figure(evaluation: Evaluation) -> str | None:
    dice = defaultdict(list)
    for score in evaluation.scores:
        if not math.isnan(score.dice):
            dice[score.class_name].append(score.dice)
    return pictures.dice_by_class(dice) if dice else None
