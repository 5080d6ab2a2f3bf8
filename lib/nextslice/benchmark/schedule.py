"""Which of a benchmark's starts, runs and ceilings are ready to run, and what is done with each one's outcome."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from nextslice.benchmark.design import Design
from nextslice.benchmark.outcome import Outcome, dice_in_words
from nextslice.benchmark.registry import experiment_for
from nextslice.benchmark.results import Results
from nextslice.benchmark.runners import Work
from nextslice.benchmark.session import RunSpec
from nextslice.benchmark.starts import KeptStarts
from nextslice.errors import UserError

CEILING_ROUNDS_GUESS = 10
"""For the estimate of the time left."""


@dataclass
class Scheduled:
    """A start, a strategy's run, or a ceiling."""

    title: str
    work: Work
    rounds: int
    finish: Callable[[Outcome], str]
    """Stores the outcome, and returns a line about it."""
    rounds_done: int = 0


class Schedule:
    """A seed's runs become ready when its start is done. They go first, so that seeds finish one by one."""

    def __init__(self, design: Design, results: Results, kept: KeptStarts | None) -> None:
        protocol = design.protocol
        self._results = results
        self._kept = kept
        self._experiment = experiment_for(protocol.recipe)
        self.ready: deque[Scheduled] = deque()
        self.runs_left = 0
        self.starts_kept = 0
        self.total_rounds = 0
        finished = results.finished_runs()
        ceilings = results.keys("ceiling", ["fold"])
        for seed in range(protocol.seeds):
            for fold in design.folds:
                spec = RunSpec(protocol, design.classes, fold, seed, design.start_slices, design.image_classes)
                if left := [name for name in protocol.strategies if (name, seed, fold.number) not in finished]:
                    self._add_seed(spec, left)
                if seed == 0 and protocol.ceiling and (fold.number,) not in ceilings:
                    work = partial(self._experiment.ceiling, spec)
                    finish = partial(self._after_ceiling, fold.number)
                    self.ready.append(Scheduled(_title("ceiling", spec), work, CEILING_ROUNDS_GUESS, finish))
                    self.total_rounds += CEILING_ROUNDS_GUESS

    def _add_seed(self, spec: RunSpec, strategies: list[str]) -> None:
        self.runs_left += len(strategies)
        self.total_rounds += sum(map(spec.protocol.rounds_of, strategies))
        if self._kept and (start := self._kept.get(spec.seed, spec.fold.number)):
            self.starts_kept += 1
            self.ready.extend(self._runs(spec, strategies, start, after=None))
        else:
            finish = partial(self._after_start, spec, strategies)
            self.ready.append(Scheduled(_title("start", spec), partial(self._experiment.start, spec), 1, finish))
            self.total_rounds += 1

    def _runs(self, spec: RunSpec, strategies: list[str], start: Outcome, *, after: str | None) -> list[Scheduled]:
        """Return the runs that wait for the picks of the strategy `after`, or those that wait for none."""
        runs = []
        for strategy in strategies:
            source = self._experiment.takes_picks_from.get(strategy)
            waits_for = source if source in strategies else None
            if waits_for == after:
                own = replace(spec, given_picks=self._picks(source, spec)) if source else spec
                work = partial(self._experiment.run, own, strategy=strategy, shared_start=start)
                finish = partial(self._after_run, spec, strategy, strategies, start)
                runs.append(Scheduled(_title(strategy, spec), work, spec.protocol.rounds_of(strategy), finish))
        return runs

    def _picks(self, strategy: str, spec: RunSpec) -> dict[int, list[str]]:
        picks = self._results.picks(strategy, spec.seed, spec.fold.number)
        if sum(map(len, picks.values())) < spec.protocol.rounds * spec.protocol.batch_size:
            raise UserError(f"{self._results.folder / 'picks.csv'} lacks picks of {strategy} with seed {spec.seed}.")
        return picks

    def _after_start(self, spec: RunSpec, strategies: list[str], start: Outcome) -> str:
        if self._kept:
            self._kept.put(spec.seed, spec.fold.number, start)
        self.ready.extendleft(reversed(self._runs(spec, strategies, start, after=None)))
        return dice_in_words(start.tables[self._experiment.start_table][-1])

    def _after_run(self, spec: RunSpec, strategy: str, strategies: list[str], start: Outcome, outcome: Outcome) -> str:
        if outcome.figures:
            self._results.save_figures(strategy, outcome.figures)
        about: dict[str, str | int] = {"strategy": strategy, "seed": spec.seed, "fold": spec.fold.number}
        others = [table for table in outcome.tables if table != "results"]
        for table in [*others, "results"]:  # that comes last, as its rows mark the run finished
            self._results.add(table, about, outcome.tables[table])
        self.ready.extendleft(reversed(self._runs(spec, strategies, start, after=strategy)))
        return dice_in_words(outcome.tables["results"][-1])

    def _after_ceiling(self, fold: int, outcome: Outcome) -> str:
        self._results.add("ceiling", {"fold": fold}, outcome.tables["ceiling"])
        return dice_in_words(outcome.tables["ceiling"][-1])


def _title(name: str, spec: RunSpec) -> str:
    fold = f", fold {spec.fold.number}" if spec.protocol.folds > 1 else ""
    return f"{name}, seed {spec.seed}{fold}"
