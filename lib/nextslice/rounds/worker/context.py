"""What every part of one job works on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from nextslice.labels.labels import LabelView
from nextslice.labels.split import ValidationSplit
from nextslice.model.networks.devices import Progress
from nextslice.model.quick.store import FeatureStore
from nextslice.rounds.messages import Job, Setup
from nextslice.rounds.worker.prepared import PreparedSlices

ProgressCallback = Callable[[str, int, int], None]
"""Called with the stage, how much of it is done, and of how much. It may raise to stop the work."""


@dataclass(frozen=True)
class RoundContext:
    """A job, with the labels and the pool as they were when it was given."""

    setup: Setup
    job: Job
    labels: LabelView
    slices: PreparedSlices
    features: FeatureStore
    split: ValidationSplit
    report_progress: ProgressCallback

    def progress_of(self, stage: str) -> Progress:
        return partial(self.report_progress, stage)
