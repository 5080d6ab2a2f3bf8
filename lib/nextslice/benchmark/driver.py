"""`nextslice benchmark`: do the runs that are still to do, and keep each one's rows as it finishes."""

from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from functools import partial
from pathlib import Path

from nextslice.benchmark.design import Design
from nextslice.benchmark.outcome import Outcome
from nextslice.benchmark.progress import Progress
from nextslice.benchmark.protocol import Protocol
from nextslice.benchmark.results import RECIPE_EDITIONS, FoldRecord, Results, StudyRecord
from nextslice.benchmark.runners import RayRunner, ReplayPool, ReplayRunner, Runner, ServerRunner
from nextslice.benchmark.schedule import Schedule, Scheduled
from nextslice.benchmark.starts import KeptStarts
from nextslice.dataset.state.mounts import keep_copies_off_plain_disks
from nextslice.errors import UserError


def benchmark(
    protocol: Protocol, out: Path, *, jobs_at_once: int | None = None, ray: str | None = None, replay: bool = False
) -> None:
    """Run a benchmark, or resume it.

    Args:
        out: The folder for the results.
        jobs_at_once: By default one a GPU, or one a core as memory allows. A replay's default is one.
        ray: The address of a Ray cluster to spread the runs over.
        replay: Open each run's study in the process that runs it, with no server.
    """
    print(f"Reading {protocol.images} and {protocol.labels}.", flush=True)
    keep_copies_off_plain_disks(protocol.images)
    design = Design.of(protocol)
    results = Results(out)
    record = _record(design)
    with results.writing(record):
        first = record.folds[0]
        print(f"{first.pool_slices:,} slices to choose from, {first.test_slices:,} held out by {protocol.split}.")
        for note in design.notes:
            print(note)
        schedule = Schedule(design, results, KeptStarts(out, record) if replay else None)
        kept = f" {schedule.starts_kept} start(s) were kept from before." if schedule.starts_kept else ""
        print(f"{schedule.runs_left} run(s) to do, {len(results.finished_runs())} finished before.{kept}", flush=True)
        if schedule.ready:
            with closing(_runner(protocol, out, jobs_at_once, ray, replay=replay)) as runner:
                _work_through(schedule, runner)
    print(f"The results are in {out / 'results.csv'}. For the report, run: nextslice report {out}")


def _runner(protocol: Protocol, out: Path, jobs: int | None, ray: str | None, *, replay: bool) -> Runner:
    device = str(protocol.conf.get("device", "auto")).lower()
    threads = int(protocol.conf.get("threads", 1))
    scratch = out.resolve() / ".nextslice-work"
    if ray:
        return RayRunner(ray, jobs=jobs, device=device, threads=threads, replay=replay)
    if not replay:
        return ServerRunner(scratch, jobs=jobs, device=device, threads=threads)
    if jobs and jobs > 1:
        return ReplayPool(scratch, jobs=jobs, device=device)
    return ReplayRunner(scratch)


def _work_through(schedule: Schedule, runner: Runner) -> None:
    running: dict[Future[Outcome], Scheduled] = {}
    with Progress(schedule.total_rounds) as progress:

        def on_round(item: Scheduled, news: str) -> None:
            # Its last round is counted with its outcome, and a ceiling may take more rounds than were guessed.
            rounds = 1 if item.rounds_done + 1 < item.rounds else 0
            item.rounds_done += rounds
            progress.advance(item.title, rounds, news)

        while schedule.ready or running:
            while schedule.ready and len(running) < runner.capacity:
                item = schedule.ready.popleft()
                progress.begin(item.title)
                running[runner.submit(item.work, partial(on_round, item))] = item
            done = wait(running, return_when=FIRST_COMPLETED).done
            for future in sorted(done, key=lambda future: bool(future.exception())):  # good rows are stored first
                item = running.pop(future)
                try:
                    summary = item.finish(future.result())
                except UserError as error:
                    cause = getattr(error, "cause", error)  # Ray wraps what a task raised
                    message = f"{item.title} failed: {cause}\nFinished runs are kept for the next try."
                    raise UserError(message) from error
                progress.end(item.title, item.rounds - item.rounds_done, f"done. {summary}")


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
