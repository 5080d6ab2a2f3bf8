"""The three kinds of job: a seed's shared start, one strategy's run from it, and the full-data ceiling."""

import time
from statistics import fmean

import numpy as np

from nextslice.benchmark.ceiling import ceiling_steps, has_levelled, train_until_level
from nextslice.benchmark.client import ServerError
from nextslice.benchmark.evaluation import Evaluation, Evaluator
from nextslice.benchmark.outcome import Outcome, Row
from nextslice.benchmark.protocol import FOREGROUND_RANDOM
from nextslice.benchmark.robot import Robot
from nextslice.benchmark.session import AUDIT, JobSpec, Session, Slot, open_session
from nextslice.benchmark.standard import figures
from nextslice.benchmark.standard.foreground_random import foreground_random
from nextslice.images.slicing import Slicing, turned
from nextslice.strategies.effort import Effort, brushing
from nextslice.strategies.registry import STRATEGIES

EFFORTS = ("added_path_length", "simulated_seconds", "brush_seconds")
CEILING_STEPS = 600
CEILING_PROBES = 8


def start(spec: JobSpec, slot: Slot) -> Outcome:
    """Label the start set and train on it. Every strategy goes on from a copy of this very state."""
    outcome, size = Outcome(), spec.start_slices
    strategy = "random" if spec.protocol.recipe == "paper" else "typiclust"
    conf = {"strategy": strategy, "batch_size": min(size, 1000), "candidates": None}
    with open_session(spec, slot, conf, keep_state=lambda state: setattr(outcome, "state", state)) as session:
        _Run(spec, session, outcome).round(0, strategy, size, score=False)
        slot.on_round()
    return outcome


def run(spec: JobSpec, slot: Slot, strategy: str, shared_start: Outcome) -> Outcome:
    """Run one strategy's rounds, from a copy of its seed's start."""
    protocol = spec.protocol
    outcome = Outcome({table: list(rows) for table, rows in shared_start.tables.items()})
    conf = {"strategy": "random" if strategy == FOREGROUND_RANDOM else strategy, "batch_size": protocol.batch_size}
    with open_session(spec, slot, conf, state=shared_start.state) as session:
        rounds = _Run(spec, session, outcome)
        for number in range(1, protocol.rounds_of(strategy) + 1):
            rounds.round(number, strategy, protocol.batch_size, score=number < protocol.rounds)
            slot.on_round()
    return outcome


def ceiling(spec: JobSpec, slot: Slot) -> Outcome:
    """Train on the whole pool until its own Dice levels off. The test cases are looked at once, afterwards."""
    protocol, pool, outcome = spec.protocol, spec.fold.pool, Outcome()
    steps = ceiling_steps(protocol) or (CEILING_STEPS if protocol.recipe == "default" else None)
    with open_session(spec, slot, {"strategy": "random", "candidates": None}) as session:
        for case in pool:
            session.annotator.label(case.name, range(len(case.slices)))
        with_foreground = [case for case in pool if any(case.present)] or pool
        probes = with_foreground[:: max(1, len(with_foreground) // CEILING_PROBES)]
        # A round of epochs is slow to learn, and stalls for a while. So it gets at least as many steps as a run takes.
        learnt = sum(spec.start_slices + number * protocol.batch_size for number in range(1, protocol.rounds + 1))
        at_least = 0 if steps else learnt // spec.fold.pool_slices
        probe = Evaluator(session.client, probes, session.folder / "probes")
        curve = train_until_level(session, probe, steps, at_least)
        about: Row = {"labelled_slices": spec.fold.pool_slices, "rounds": len(curve)}
        outcome.add("ceiling", about | {"levelled_off": has_levelled(curve)}, session.evaluator.evaluate().summary())
        slot.on_round()
    return outcome


class _Run:
    """Runs rounds on one server, and adds their rows to `outcome`."""

    def __init__(self, spec: JobSpec, session: Session, outcome: Outcome) -> None:
        self._spec, self._session, self._outcome = spec, session, outcome
        self._draws_figures = spec.seed == spec.fold.number == 0
        self._rng = np.random.default_rng([spec.seed, len(outcome.tables.get("picks", ()))])
        self._start_up_seconds = session.start_up_seconds
        self._shown: dict[tuple[str, int], bytes] = {}
        self._looking = 0.0

    def round(self, number: int, strategy: str, count: int, *, score: bool) -> None:
        protocol, session, about = self._spec.protocol, self._session, Row(round=number)
        is_last = number == protocol.rounds
        started, self._looking = time.perf_counter(), 0.0
        picks = (
            self._foreground_picks(number, count)
            if strategy == FOREGROUND_RANDOM
            else self._server_picks(strategy, count)
        )
        asking = time.perf_counter() - started - self._looking
        if is_last and self._draws_figures and strategy in STRATEGIES and "umap" in STRATEGIES[strategy].needs:
            self._outcome.figures |= figures.embedding(session.client, session.evaluator, {pick[:2] for pick in picks})
        started = time.perf_counter()
        corrections = [self._correction(name, index) for name, index, *_ in picks]
        correcting = time.perf_counter() - started + self._looking
        for (name, index, reason, is_audit), correction in zip(picks, corrections, strict=True):
            case = session.annotator.cases[name]
            in_file = case.slices[index]
            row: Row = {"case": name, "slice": in_file, "foreground": bool(case.present[in_file]), "reason": reason}
            self._outcome.add("picks", about, row | {"audit": is_audit} | correction)

        started = time.perf_counter()
        worker = session.train(score=score)
        timings: Row = {
            "start_up": self._start_up_seconds,
            "wall": asking + time.perf_counter() - started,
            "train": worker.pop("train") + worker.pop("prepare"),
            "score": sum(worker.values()),
        }
        self._start_up_seconds, started = 0.0, time.perf_counter()
        if protocol.is_evaluated(number):
            self._record(about, session.evaluator.evaluate(slice_distances=is_last and self._draws_figures), is_last)
        self._outcome.add("timings", about, timings | {"evaluate": correcting + time.perf_counter() - started})

    def _look(self, name: str, index: int) -> None:
        """Keep a slice's prediction as a page would show it, before its label covers it."""
        started, about = time.perf_counter(), {"image": name, "first": index, "stop": index + 1}
        self._shown[name, index] = self._session.client.call("GET", "/nextslice/api/mask", params=about).content
        self._looking += time.perf_counter() - started

    def _correction(self, name: str, index: int) -> Row:
        """Measure what an annotator would do to a slice, starting from the model's prediction."""
        case, truth = self._session.annotator.cases[name], self._session.annotator.truth(name)
        true = turned(Slicing.of(case.served_layout.grid, case.axis).stack(truth))[index]
        shown = np.frombuffer(self._shown.pop((name, index)), np.uint8).reshape(true.shape)
        by_hand = effort = Effort(slices=1) + brushing(shown, true)
        if self._spec.protocol.tools == "clicks":
            effort = Robot(self._session.client, name, index, self._spec.classes).correct(shown, true, self._rng)
        return {
            "corrected_pixels": int(np.count_nonzero(shown != true)),
            "interactions": effort.clicks + effort.strokes,
            "added_path_length": effort.path,
            "simulated_seconds": effort.seconds,
            "brush_seconds": by_hand.seconds,
        }

    def _server_picks(self, strategy: str, count: int) -> list[tuple[str, int, str, bool]]:
        samples = self._session.answer_batch(strategy, count, self._look)
        return [(s.volume, s.slices[0], s.reason, s.strategy_used == AUDIT) for s in samples]

    def _foreground_picks(self, number: int, count: int) -> list[tuple[str, int, str, bool]]:
        spent = {(row["case"], row["slice"]) for row in self._outcome.tables["picks"]}
        open_slices = {
            (case.name, index): frozenset(min(value, 1) if case.merged else value for value in case.present[in_file])
            for case in self._spec.fold.pool
            for index, in_file in enumerate(case.slices)
            if (case.name, in_file) not in spent
        }
        picks = foreground_random(open_slices, count=count, rng=np.random.default_rng([self._spec.seed, number]))
        for name, index in picks:
            self._look(name, index)
            self._session.annotator.label(name, [index])
        return [(name, index, "At random, favouring slices with foreground.", False) for name, index in picks]

    def _record(self, about: Row, evaluation: Evaluation, is_last: bool) -> None:
        picks = self._outcome.tables["picks"]
        status = self._session.client.status()
        if (confirmed := status.confirmed_slices) != len(picks):
            raise ServerError(f"{len(picks)} slices were labelled, but the server counts {confirmed}.")
        effort: Row = {
            "foreground_slices": sum(bool(row["foreground"]) for row in picks),
            "volumes_opened": len({row["case"] for row in picks}),
            "audits": sum(bool(row["audit"]) for row in picks),
            **{name: sum(int(row[name]) for row in picks) for name in ("corrected_pixels", "interactions")},
            **{name: sum(float(row[name]) for row in picks) for name in EFFORTS},
        }
        advice = status.advice.row
        self._outcome.add("results", about, {"labelled_slices": len(picks)} | evaluation.summary() | effort | advice)
        for each in status.advice.classes:
            held_out = [float(row["dice"]) for row in evaluation.cases if row["class"] == each.name]
            row: Row = {"class": each.name, "labelled_slices": len(picks), "dice": fmean(held_out or [np.nan])}
            self._outcome.add("classes", about, row | each.row)
        self._outcome.add("cases", about, *evaluation.cases)
        if is_last and self._draws_figures:
            self._outcome.add("slices", about, *evaluation.slices)
            self._outcome.figures |= figures.contours(self._session.evaluator)
