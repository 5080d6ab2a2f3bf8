"""What the newest round has left in use."""

from dataclasses import dataclass
from pathlib import Path

from nextslice.labels.labels import LabelView
from nextslice.rounds.estimate.label_issues import LabelIssue
from nextslice.rounds.predictor import Predictor
from nextslice.rounds.records import Round
from nextslice.rounds.selection import Selection


@dataclass(frozen=True)
class RoundState:
    """A round's model, scores and number. The scheduler swaps it whole, so a reader never sees two rounds mixed."""

    number: int
    """0 before any training."""
    records: tuple[Round, ...]
    """Of every round up to this one."""
    model_path: Path | None
    predictor: Predictor | None
    selection: Selection
    problem: str | None = None
    """Why the stored model is not in use, or what the round had to leave out."""

    @property
    def record(self) -> Round | None:
        return self.records[-1] if self.records else None

    @property
    def has_estimate(self) -> bool:
        return bool(self.record and self.record.assessment and self.record.assessment.estimate.range)

    def label_issues(self, labels: LabelView) -> list[LabelIssue]:
        """Return the labels to look at again: those that the round listed, and that nobody has answered since."""
        record = self.record
        if not (self.predictor and record and record.assessment and record.class_edition == labels.classes.edition):
            return []

        def still_stands(issue: LabelIssue) -> bool:
            history = labels.index.of(issue.key).confirmed.get(issue.slice)
            return history is not None and history[-1].id == issue.version

        return list(filter(still_stands, record.assessment.issues))
