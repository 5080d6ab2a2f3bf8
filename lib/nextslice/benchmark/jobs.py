"""The three kinds of job: a seed's shared start, one strategy's run from it, and the full-data ceiling."""

import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nextslice.arrays import Array
from nextslice.benchmark import figures
from nextslice.benchmark.client import ServerError
from nextslice.benchmark.evaluation import Evaluation, Evaluator, Row
from nextslice.benchmark.foreground_random import foreground_random
from nextslice.benchmark.protocol import FOREGROUND_RANDOM
from nextslice.benchmark.session import Assignment, Session, Slot, session
from nextslice.images.slicing import planes
from nextslice.strategies.registry import STRATEGIES

CEILING_STEPS = 600
CEILING_STRETCH = 4
CEILING_ROUNDS = 40
CEILING_PATIENCE = 2
CEILING_GAIN = 0.005
CEILING_PROBES = 8


@dataclass
class Outcome:
    """Rows for each of the result tables, and arrays for the report's figures."""

    tables: dict[str, list[Row]] = field(default_factory=dict)
    figures: dict[str, Array] = field(default_factory=dict)
    state: bytes = b""

    def add(self, table: str, about: Row, *rows: Row) -> None:
        self.tables.setdefault(table, []).extend(about | row for row in rows)


def start(assignment: Assignment, slot: Slot) -> Outcome:
    """Label the start set and train on it. Every strategy goes on from a copy of this very state."""
    outcome, size = Outcome(), assignment.start_slices
    conf = {"strategy": assignment.protocol.start_strategy, "batch_size": min(size, 1000), "candidates": None}
    with session(assignment, slot, conf, keep_state=lambda state: setattr(outcome, "state", state)) as live:
        _Run(assignment, live, outcome).round(0, assignment.protocol.start_strategy, size, score=False)
        slot.on_round()
    return outcome


def run(assignment: Assignment, slot: Slot, strategy: str, begun: Outcome) -> Outcome:
    protocol = assignment.protocol
    outcome = Outcome({table: list(rows) for table, rows in begun.tables.items()})
    conf = {"strategy": "random" if strategy == FOREGROUND_RANDOM else strategy, "batch_size": protocol.batch_size}
    with session(assignment, slot, conf, state=begun.state) as live:
        rounds = _Run(assignment, live, outcome)
        for number in range(1, protocol.rounds_of(strategy) + 1):
            rounds.round(number, strategy, protocol.batch_size, score=number < protocol.rounds)
            slot.on_round()
    return outcome


def ceiling(assignment: Assignment, slot: Slot) -> Outcome:
    """Train on the whole pool until its own Dice levels off. The test cases are looked at once, afterwards."""
    protocol, pool, outcome = assignment.protocol, assignment.fold.pool, Outcome()
    steps = CEILING_STEPS if protocol.recipe == "default" else None
    steps = CEILING_STRETCH * int(protocol.conf["steps"]) if "steps" in protocol.conf else steps
    with session(assignment, slot, {"strategy": "random", "candidates": None}) as live:
        for case in pool:
            live.annotator.label(case.name, range(len(case.slices)))
        with_foreground = [case for case in pool if any(case.present)] or pool
        probes = with_foreground[:: max(1, len(with_foreground) // CEILING_PROBES)]
        probe, curve = Evaluator(live.client, probes, live.folder / "probes"), list[float]()
        while len(curve) < CEILING_ROUNDS and not has_levelled(curve):
            live.train(score=False, steps=steps)
            curve.append(probe.dice())
        about: Row = {"labelled_slices": assignment.fold.pool_slices, "rounds": len(curve)}
        outcome.add("ceiling", about | {"levelled_off": has_levelled(curve)}, live.evaluator.evaluate().summary())
        slot.on_round()
    return outcome


def has_levelled(curve: list[float]) -> bool:
    """A model that has yet to find any foreground has not levelled off: it has not begun."""
    earlier, lately = curve[:-CEILING_PATIENCE], curve[-CEILING_PATIENCE:]
    return bool(earlier) and 0 < max(earlier) > max(lately) - CEILING_GAIN


class _Run:
    def __init__(self, assignment: Assignment, live: Session, outcome: Outcome) -> None:
        self._assignment, self._live, self._outcome = assignment, live, outcome
        self._draws_figures = assignment.seed == assignment.fold.number == 0
        self._start_up_seconds = live.start_up_seconds

    def round(self, number: int, strategy: str, count: int, *, score: bool) -> None:
        protocol, live, about = self._assignment.protocol, self._live, Row(round=number)
        is_last = number == protocol.rounds
        started = time.perf_counter()
        picks = self._own_picks(number, count) if strategy == FOREGROUND_RANDOM else self._served(strategy, count)
        asking = time.perf_counter() - started
        if is_last and self._draws_figures and strategy in STRATEGIES and "umap" in STRATEGIES[strategy].needs:
            self._outcome.figures |= figures.embedding(live.client, live.evaluator, {pick[:2] for pick in picks})
        started = time.perf_counter()
        corrections = self._corrections([pick[:2] for pick in picks], has_model=number > 0)
        correcting = time.perf_counter() - started
        for (name, index, reason), pixels in zip(picks, corrections, strict=True):
            case = live.annotator.cases[name]
            in_file = case.slices[index]
            row: Row = {"case": name, "slice": in_file, "foreground": bool(case.present[in_file]), "reason": reason}
            self._outcome.add("picks", about, row | {"corrected_pixels": pixels})

        started = time.perf_counter()
        worker = live.train(score=score)
        timings: Row = {
            "start_up": self._start_up_seconds,
            "wall": asking + time.perf_counter() - started,
            "train": worker.pop("train") + worker.pop("prepare"),
            "score": sum(worker.values()),
        }
        self._start_up_seconds, started = 0.0, time.perf_counter()
        if protocol.is_evaluated(number):
            self._record(about, live.evaluator.evaluate(slice_distances=is_last and self._draws_figures), is_last)
        self._outcome.add("timings", about, timings | {"evaluate": correcting + time.perf_counter() - started})

    def _corrections(self, picks: list[tuple[str, int]], *, has_model: bool) -> list[int]:
        """The pixels that an annotator would change on each slice, starting from the model's prediction."""
        cases, wrong = [self._live.annotator.cases[name] for name in dict(picks)], {}
        with tempfile.TemporaryDirectory(dir=self._live.folder) as folder:
            evaluator = Evaluator(self._live.client, cases, Path(folder))
            for case in cases:
                differs = case.truth() != (evaluator.predict(case) if has_model else 0)
                wrong[case.name] = planes(differs, case.axis).sum(axis=(1, 2))
        return [int(wrong[name][index]) for name, index in picks]

    def _served(self, strategy: str, count: int) -> list[tuple[str, int, str]]:
        return [(s.volume, s.slices[0], s.reason) for s in self._live.answer_batch(strategy, count)]

    def _own_picks(self, number: int, count: int) -> list[tuple[str, int, str]]:
        spent = {(row["case"], row["slice"]) for row in self._outcome.tables["picks"]}
        open_slices = {
            (case.name, index): frozenset(min(value, 1) if case.merged else value for value in case.present[in_file])
            for case in self._assignment.fold.pool
            for index, in_file in enumerate(case.slices)
            if (case.name, in_file) not in spent
        }
        picks = foreground_random(open_slices, count=count, rng=np.random.default_rng([self._assignment.seed, number]))
        for name, index in picks:
            self._live.annotator.label(name, [index])
        return [(name, index, "At random, favouring slices with foreground.") for name, index in picks]

    def _record(self, about: Row, evaluation: Evaluation, is_last: bool) -> None:
        picks = self._outcome.tables["picks"]
        status = self._live.client.status()
        if (confirmed := status.confirmed_slices) != len(picks):
            raise ServerError(f"{len(picks)} slices were labelled, but the server counts {confirmed}.")
        effort: Row = {
            "foreground_slices": sum(bool(row["foreground"]) for row in picks),
            "volumes_opened": len({row["case"] for row in picks}),
            "corrected_pixels": sum(int(row["corrected_pixels"]) for row in picks),
        }
        advice: Row = {name: np.nan if value is None else value for name, value in status.advice.model_dump().items()}
        self._outcome.add("results", about, {"labelled_slices": len(picks)} | evaluation.summary() | effort | advice)
        self._outcome.add("cases", about, *evaluation.cases)
        if is_last and self._draws_figures:
            self._outcome.add("slices", about, *evaluation.slices)
            self._outcome.figures |= figures.contours(self._live.evaluator)
