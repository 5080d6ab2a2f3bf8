"""`nextslice benchmark`: run the jobs that are still to do, and keep each one's rows as it finishes."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from nextslice.benchmark.design import Design
from nextslice.benchmark.outcome import Outcome
from nextslice.benchmark.protocol import Protocol
from nextslice.benchmark.registry import experiment_for
from nextslice.benchmark.results import RECIPE_EDITIONS, FoldRecord, Results, StudyRecord
from nextslice.benchmark.runners import Job, LocalRunner, RayRunner, Runner
from nextslice.benchmark.session import JobSpec
from nextslice.errors import UserError

CEILING_ROUNDS_GUESS = 10
"""For the estimate of the time left."""


@dataclass
class _ScheduledJob:
    title: str
    job: Job
    rounds: int
    finish: Callable[[Outcome], str]
    """Stores the job's outcome, and returns a line about it."""
    rounds_done: int = 0


def benchmark(protocol: Protocol, out: Path, *, jobs_at_once: int | None = None, ray: str | None = None) -> None:
    """Run a benchmark, or resume it.

    Args:
        out: The folder for the results.
        jobs_at_once: By default one a GPU, or one a core as memory allows.
        ray: The address of a Ray cluster to run the jobs on.
    """
    console = Console(highlight=False, markup=False, soft_wrap=True)
    design, results = Design.of(protocol), Results(out)
    record = _record(design)
    with results.writing(record):
        first = record.folds[0]
        console.print(
            f"{first.pool_slices:,} slices to choose from, {first.test_slices:,} held out by {protocol.split}."
        )
        for note in design.notes:
            console.print(note)
        schedule = _Schedule(design, results)
        console.print(f"{schedule.runs_left} run(s) to do, {len(results.finished_runs())} finished before.")
        if schedule.ready:
            device, threads = str(protocol.conf.get("device", "auto")).lower(), int(protocol.conf.get("threads", 1))
            runner: Runner
            if ray:
                runner = RayRunner(ray, jobs=jobs_at_once, device=device, threads=threads)
            else:
                runner = LocalRunner(
                    out.resolve() / ".nextslice-work", jobs=jobs_at_once, device=device, threads=threads
                )
            with closing(runner):
                _work_through(schedule, runner, console)
    console.print(f"The results are in {out / 'results.csv'}. For the report, run: nextslice report {out}")


class _Schedule:
    """The jobs that are ready to run.

    A seed's runs become ready when its start is done. They go first, so that seeds finish one by one.
    """

    def __init__(self, design: Design, results: Results) -> None:
        self._results, protocol = results, design.protocol
        self._experiment = experiment_for(protocol.recipe)
        self.ready: deque[_ScheduledJob] = deque()
        self.runs_left = self.total_rounds = 0
        finished, ceilings = results.finished_runs(), results.keys("ceiling", ["fold"])
        for seed in range(protocol.seeds):
            for fold in design.folds:
                spec = JobSpec(protocol, design.classes, fold, seed, design.start_slices, design.image_classes)
                where = f"seed {seed}, fold {fold.number}" if protocol.folds > 1 else f"seed {seed}"
                if left := [name for name in protocol.strategies if (name, seed, fold.number) not in finished]:
                    finish = partial(self._after_start, spec, left, where)
                    self._add(_ScheduledJob(f"start, {where}", partial(self._experiment.start, spec), 1, finish))
                    self.runs_left += len(left)
                    self.total_rounds += sum(map(protocol.rounds_of, left))
                if seed == 0 and protocol.ceiling and (fold.number,) not in ceilings:
                    finish = partial(self._after_ceiling, fold.number)
                    self._add(
                        _ScheduledJob(
                            f"ceiling, {where}", partial(self._experiment.ceiling, spec), CEILING_ROUNDS_GUESS, finish
                        )
                    )

    def _add(self, work: _ScheduledJob) -> None:
        self.ready.append(work)
        self.total_rounds += work.rounds

    def _after_start(self, spec: JobSpec, strategies: list[str], where: str, shared_start: Outcome) -> str:
        replays = self._experiment.replays

        def queue(after: str | None) -> None:
            """Queue the strategies that wait for the picks of `after`, or those that wait for none."""
            for strategy in reversed(strategies):
                source = replays.get(strategy)
                if after == (source if source in strategies else None):
                    own = replace(spec, replay=self._picks(source, spec)) if source else spec
                    job = partial(self._experiment.run, own, strategy=strategy, shared_start=shared_start)
                    finish = partial(self._after_run, spec, strategy, queue)
                    rounds = spec.protocol.rounds_of(strategy)
                    self.ready.appendleft(_ScheduledJob(f"{strategy}, {where}", job, rounds, finish))

        queue(after=None)
        return _dice(shared_start, self._experiment.start_table)

    def _picks(self, strategy: str, spec: JobSpec) -> dict[int, list[str]]:
        picks = self._results.picks(strategy, spec.seed, spec.fold.number)
        if sum(map(len, picks.values())) < spec.protocol.rounds * spec.protocol.batch_size:
            raise UserError(f"{self._results.folder / 'picks.csv'} lacks picks of {strategy} with seed {spec.seed}.")
        return picks

    def _after_run(self, spec: JobSpec, strategy: str, queue_after: Callable[[str], None], outcome: Outcome) -> str:
        if outcome.figures:
            self._results.save_figures(strategy, outcome.figures)
        about: dict[str, str | int] = {"strategy": strategy, "seed": spec.seed, "fold": spec.fold.number}
        for table in sorted(outcome.tables, key="results".__eq__):  # last, as its rows mark the run finished
            self._results.add(table, about, outcome.tables[table])
        queue_after(strategy)
        return _dice(outcome, "results")

    def _after_ceiling(self, fold: int, outcome: Outcome) -> str:
        self._results.add("ceiling", {"fold": fold}, outcome.tables["ceiling"])
        return _dice(outcome, "ceiling")


def _work_through(schedule: _Schedule, runner: Runner, console: Console) -> None:
    running: dict[Future[Outcome], _ScheduledJob] = {}
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, speed_estimate_period=float("inf")) as progress:
        bar = progress.add_task("Rounds", total=schedule.total_rounds)
        progress.advance(bar, 0)

        def advance(work: _ScheduledJob, rounds: int = 1) -> None:
            work.rounds_done += rounds
            progress.advance(bar, rounds)

        while schedule.ready or running:
            while schedule.ready and len(running) < runner.capacity:
                work = schedule.ready.popleft()
                running[runner.submit(work.job, partial(advance, work))] = work
            for future in sorted(wait(running, return_when=FIRST_COMPLETED).done, key=lambda f: bool(f.exception())):
                work = running.pop(future)
                try:
                    summary = work.finish(future.result())
                except UserError as error:
                    cause = getattr(error, "cause", error)  # Ray wraps what a task raised
                    raise UserError(
                        f"{work.title} failed: {cause}\nFinished runs are kept for the next try."
                    ) from error
                advance(work, work.rounds - work.rounds_done)
                [task] = progress.tasks
                minutes_left = (task.elapsed or 0) * (task.remaining or 0) / task.completed / 60
                console.print(f"[{task.percentage:3.0f}%, about {minutes_left:.0f} min left] {work.title}: {summary}")


def _dice(outcome: Outcome, table: str) -> str:
    row = outcome.tables[table][-1]
    return f"Dice {row['dice']:.3f} with {row['labelled_slices']} slices"


def _record(design: Design) -> StudyRecord:
    images = design.protocol.images.resolve()
    return StudyRecord(
        data=images.parent.name if images.name.lower().startswith("images") else images.name,
        data_digest=design.data_digest,
        recipe_edition=RECIPE_EDITIONS.get(design.protocol.recipe, 3),
        classes=design.classes,
        start_slices=design.start_slices,
        settings=design.protocol.recorded(),
        folds=[
            FoldRecord(
                pool_cases=len(fold.pool),
                pool_slices=fold.pool_slices,
                test_slices=sum(len(case.slices) for case in fold.test),
                test_cases=[case.name for case in fold.test],
            )
            for fold in design.folds
        ],
        notes=design.notes,
    )
