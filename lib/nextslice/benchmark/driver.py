"""`nextslice benchmark`: run the jobs that are still to do, and keep each one's rows as it finishes."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from nextslice.benchmark import jobs
from nextslice.benchmark.deal import jobs as deal_jobs
from nextslice.benchmark.deal.methods import MASKS_ONLY, SERVED
from nextslice.benchmark.design import Design
from nextslice.benchmark.jobs import Outcome
from nextslice.benchmark.protocol import Protocol
from nextslice.benchmark.results import RECIPE_EDITIONS, RUN, FoldRecord, Results, StudyRecord
from nextslice.benchmark.runners import Job, LocalRunner, RayRunner, Runner
from nextslice.benchmark.session import Assignment
from nextslice.errors import UserError

CEILING_ROUNDS_GUESS = 10
"""For the estimate of the time left."""


@dataclass
class _Work:
    title: str
    job: Job
    rounds: int
    finish: Callable[[Outcome], str]
    rounds_done: int = 0


def benchmark(protocol: Protocol, out: Path, *, jobs_at_once: int | None = None, ray: str | None = None) -> None:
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
        console.print(f"{schedule.runs_left} run(s) to do, {len(results.finished('results', RUN))} finished before.")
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
    console.print(f"The results are in {out / 'results.csv'}. For the verdict, run: nextslice report {out}")


class _Schedule:
    """A seed's runs become ready when its start is done, and go first, so that seeds finish one by one."""

    def __init__(self, design: Design, results: Results) -> None:
        self._results, protocol = results, design.protocol
        self._jobs = deal_jobs if protocol.is_deal else jobs
        self.ready: deque[_Work] = deque()
        self.runs_left = self.total_rounds = 0
        finished, ceilings = results.finished("results", RUN), results.finished("ceiling", ["fold"])
        for seed in range(protocol.seeds):
            for fold in design.folds:
                assignment = Assignment(protocol, design.classes, fold, seed, design.start_slices, design.frame_classes)
                where = f"seed {seed}" + f", fold {fold.number}" * (protocol.folds > 1)
                if left := [name for name in protocol.strategies if (name, seed, fold.number) not in finished]:
                    finish = partial(self._after_start, assignment, left, where)
                    self._add(_Work(f"start, {where}", partial(self._jobs.start, assignment), 1, finish))
                    self.runs_left += len(left)
                    self.total_rounds += sum(map(protocol.rounds_of, left))
                if seed == 0 and protocol.ceiling and (fold.number,) not in ceilings:
                    finish = partial(self._after_ceiling, fold.number)
                    self._add(
                        _Work(
                            f"ceiling, {where}", partial(self._jobs.ceiling, assignment), CEILING_ROUNDS_GUESS, finish
                        )
                    )

    def _add(self, work: _Work) -> None:
        self.ready.append(work)
        self.total_rounds += work.rounds

    def _after_start(self, assignment: Assignment, strategies: list[str], where: str, begun: Outcome) -> str:
        def queue(strategy: str) -> None:
            job = partial(self._jobs.run, assignment, strategy=strategy, begun=begun)
            if strategy == MASKS_ONLY:
                job = partial(job, replay=self._results.picks(SERVED, assignment.seed, assignment.fold.number))
            follows = strategy == SERVED and MASKS_ONLY in strategies
            finish = partial(self._after_run, assignment, strategy, partial(queue, MASKS_ONLY) if follows else None)
            self.ready.appendleft(_Work(f"{strategy}, {where}", job, assignment.protocol.rounds_of(strategy), finish))

        for strategy in reversed(strategies):
            if not (strategy == MASKS_ONLY and SERVED in strategies):
                queue(strategy)
        return _dice(begun, "start" if assignment.protocol.is_deal else "results")

    def _after_run(
        self, assignment: Assignment, strategy: str, then: Callable[[], None] | None, outcome: Outcome
    ) -> str:
        if outcome.figures:
            self._results.save_figures(strategy, outcome.figures)
        about: dict[str, str | int] = {"strategy": strategy, "seed": assignment.seed, "fold": assignment.fold.number}
        for table in sorted(outcome.tables, key="results".__eq__):  # last, as its rows mark the run finished
            self._results.add(table, about, outcome.tables[table])
        if then:
            then()
        return _dice(outcome, "results")

    def _after_ceiling(self, fold: int, outcome: Outcome) -> str:
        self._results.add("ceiling", {"fold": fold}, outcome.tables["ceiling"])
        return _dice(outcome, "ceiling")


def _work_through(schedule: _Schedule, runner: Runner, console: Console) -> None:
    running: dict[Future[Outcome], _Work] = {}
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, speed_estimate_period=float("inf")) as progress:
        bar = progress.add_task("Rounds", total=schedule.total_rounds)
        progress.advance(bar, 0)

        def advance(work: _Work, rounds: int = 1) -> None:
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
        recipe_edition=RECIPE_EDITIONS.get(design.protocol.recipe, 1),
        classes=design.classes,
        start_slices=design.start_slices,
        settings=design.protocol.model_dump(mode="json", exclude={"images", "labels", "class_table"})
        | {"conf": {key: str(value) for key, value in sorted(design.protocol.conf.items())}},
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
