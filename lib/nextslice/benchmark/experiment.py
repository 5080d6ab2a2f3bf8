"""What a kind of benchmark supplies: its settings, its jobs and its report."""

import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from nextslice.benchmark.comparison import Comparison
from nextslice.benchmark.outcome import Outcome
from nextslice.benchmark.protocol import Protocol
from nextslice.benchmark.results import Results
from nextslice.benchmark.session import RunSpec, Slot


class Run(typing.Protocol):
    def __call__(self, spec: RunSpec, slot: Slot, strategy: str, shared_start: Outcome) -> Outcome:
        """Run one strategy's rounds, from the outcome of its seed's start."""


@dataclass(frozen=True)
class ReportParts:
    """What a report holds besides the comparison of curves, which all reports share."""

    values: Mapping[str, object]
    """For the template."""
    printed: Sequence[str] = ()
    """Lines for the terminal, after the conclusions."""


@dataclass(frozen=True)
class Experiment:
    """One kind of benchmark. The driver schedules its jobs, keeps their rows, and renders its template.

    Attributes:
        protocol: Its settings, and the recipes that it serves.
        start: The job that all strategies of a seed go on from.
        run: The job for one strategy and seed.
        ceiling: The job that trains on the whole pool.
        start_table: The table whose last row sums up the start.
        read_results: Reads `results.csv`, with NaN wherever nothing was measured.
        report: Makes the report's own parts from the folder, that table, its comparison and the ceiling's Dice.
        template: The report's template, relative to this package.
        takes_picks_from: Strategies that label another's picks, each with that other. They run after it.
        read_ground_truth: Strategies that choose by the true masks. The report never recommends them.
    """

    protocol: type[Protocol]
    start: Callable[[RunSpec, Slot], Outcome]
    run: Run
    ceiling: Callable[[RunSpec, Slot], Outcome]
    start_table: str
    read_results: Callable[[Results], pd.DataFrame]
    report: Callable[[Results, pd.DataFrame, Comparison, float | None], ReportParts]
    template: str
    takes_picks_from: Mapping[str, str] = field(default_factory=dict)
    read_ground_truth: Sequence[str] = ()
