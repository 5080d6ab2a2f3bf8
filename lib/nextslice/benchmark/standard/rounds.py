"""The rounds of one run: label a batch, measure the effort, train, and evaluate."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from nextslice.benchmark.annotator import Correction
from nextslice.benchmark.evaluation import Evaluation
from nextslice.benchmark.interface import ServerError
from nextslice.benchmark.outcome import Outcome, Row, columns_of
from nextslice.benchmark.protocol import FOREGROUND_RANDOM
from nextslice.benchmark.robot import Robot
from nextslice.benchmark.session import AUDIT, RunSpec, Session
from nextslice.benchmark.standard import figures
from nextslice.benchmark.standard.foreground_random import foreground_random
from nextslice.strategies.effort import Effort, brushing
from nextslice.strategies.registry import STRATEGIES

EFFORTS = ("added_path_length", "simulated_seconds", "brush_seconds")


@dataclass(frozen=True)
class _Pick:
    correction: Correction
    reason: str
    is_audit: bool = False


class RoundByRound:
    """Runs rounds on one study, and adds their rows to `outcome`."""

    def __init__(self, spec: RunSpec, session: Session, outcome: Outcome) -> None:
        self._spec = spec
        self._session = session
        self._outcome = outcome
        self._draws_figures = spec.seed == spec.fold.number == 0
        self._rng = np.random.default_rng([spec.seed, len(outcome.tables.get("picks", ()))])
        self._start_up_seconds = session.start_up_seconds

    def round(self, number: int, strategy: str, count: int, *, score: bool) -> None:
        protocol = self._spec.protocol
        session = self._session
        about = Row(round=number)
        is_last = number == protocol.rounds

        started = time.perf_counter()
        picks = []
        correcting = 0.0
        for pick in (
            self._foreground_picks(number, count)
            if strategy == FOREGROUND_RANDOM
            else self._picks(number, strategy, count)
        ):
            picks.append(pick)
            costed = time.perf_counter()
            self._outcome.add("picks", about, self._row(pick))
            correcting += time.perf_counter() - costed
        showing = sum(pick.correction.seconds_to_show for pick in picks)
        asking = time.perf_counter() - started - showing - correcting
        if is_last and self._draws_figures and strategy in STRATEGIES and "umap" in STRATEGIES[strategy].needs:
            picked = {(pick.correction.case.name, pick.correction.index) for pick in picks}
            self._outcome.figures |= figures.embedding(session.client, session.evaluator, picked)

        started = time.perf_counter()
        steps = session.train(score=score)
        timings: Row = {
            "start_up": self._start_up_seconds,
            "wall": asking + time.perf_counter() - started,
            "train": steps.pop("train") + steps.pop("prepare"),
            "score": sum(steps.values()),
        }
        self._start_up_seconds = 0.0

        started = time.perf_counter()
        if protocol.is_evaluated(number):
            by_slice = protocol.distances and is_last and self._draws_figures
            evaluation = session.evaluator.evaluate(distances=protocol.distances, slice_distances=by_slice)
            self._record(about, evaluation, is_last)
        self._outcome.add(
            "timings", about, timings | {"evaluate": correcting + showing + time.perf_counter() - started}
        )

    def _row(self, pick: _Pick) -> Row:
        """Describe a pick, with what an annotator would do to it, starting from the model's prediction."""
        correction = pick.correction
        case = correction.case
        by_hand = Effort(slices=1) + brushing(correction.shown, correction.answered)
        effort = correction.rough_effort or by_hand
        if self._spec.protocol.tools == "clicks":
            robot = Robot(self._session.client, case.name, correction.index, self._spec.classes)
            effort = robot.correct(correction.shown, correction.answered, self._rng, fixed=~correction.is_asked_for)
        in_file = case.slices[correction.index]
        return {
            "case": case.name,
            "slice": in_file,
            "foreground": bool(case.present[in_file]),
            "reason": pick.reason,
            "audit": pick.is_audit,
            "corrected_pixels": int(np.count_nonzero(correction.shown != correction.answered)),
            "rough": correction.rough_effort is not None,
            "boxes": effort.boxes,
            "interactions": int(effort.clicks + effort.strokes + effort.boxes),
            "added_path_length": float(effort.path),
            "simulated_seconds": float(effort.seconds),
            "brush_seconds": float(by_hand.seconds),
            "labelled_share": float(correction.is_asked_for.mean()),
        }

    def _picks(self, number: int, strategy: str, count: int) -> Iterator[_Pick]:
        """Answer a round's requests, and any sheets before them. Each pick must be recorded before the next is made."""
        session = self._session
        tools = self._spec.protocol.tools
        status = session.client.wait()
        answered = 0
        while not self._is_over(number, answered, count):
            request = session.next_request(strategy, status)
            if tools == "all":
                empty, effort = session.annotator.judge_sheet(request, self._rng)
                if effort.glances:
                    row = Row(pictures=effort.glances, empty=len(empty), simulated_seconds=effort.seconds)
                    self._outcome.add("sheets", Row(round=number), row)
                yield from (_Pick(each, "Called empty on a sheet.") for each in empty)
                if any((each.case.name, each.index) == (request.volume, request.slices[0]) for each in empty):
                    continue
            if tools in ("all", "boxes"):
                correction = session.annotator.answer_as_asked(request, self._rng, boxes_all=tools == "boxes")
            else:
                [correction] = session.annotator.answer(request)
            answered += 1
            yield _Pick(correction, request.reason, request.strategy == AUDIT)

    def _is_over(self, number: int, answered: int, count: int) -> bool:
        """With a budget in minutes, early rounds are one batch each, as in a real study, and later ones are longer."""
        protocol = self._spec.protocol
        if not (protocol.minutes and answered):
            return answered >= count
        share = (number + 1) / (protocol.rounds + 1)
        spent = self._seconds() / 60 / protocol.minutes
        return spent >= share or (answered >= count and spent >= share**2)

    def _seconds(self) -> float:
        tables = self._outcome.tables
        return sum(float(row["simulated_seconds"]) for name in ("picks", "sheets") for row in tables.get(name, ()))

    def _foreground_picks(self, number: int, count: int) -> list[_Pick]:
        spent = {(row["case"], row["slice"]) for row in self._outcome.tables["picks"]}
        open_slices = {
            (case.name, index): frozenset(min(value, 1) if case.merged else value for value in case.present[in_file])
            for case in self._spec.fold.pool
            for index, in_file in enumerate(case.slices)
            if (case.name, in_file) not in spent
        }
        picks = foreground_random(open_slices, count=count, rng=np.random.default_rng([self._spec.seed, number]))
        reason = "At random, favouring slices with foreground."
        return [_Pick(self._session.annotator.correct(name, index), reason) for name, index in picks]

    def _record(self, about: Row, evaluation: Evaluation, is_last: bool) -> None:
        picks = self._outcome.tables["picks"]
        status = self._session.client.status()
        if (confirmed := status.confirmed_slices) != len(picks):
            raise ServerError(f"{len(picks)} slices were labelled, but the study counts {confirmed}.")
        effort: Row = {
            "foreground_slices": sum(bool(row["foreground"]) for row in picks),
            "volumes_opened": len({row["case"] for row in picks}),
            "audits": sum(bool(row["audit"]) for row in picks),
            **{
                name: sum(int(row[name]) for row in picks)
                for name in ("corrected_pixels", "interactions", "rough", "boxes")
            },
            **{name: sum(float(row[name]) for row in picks) for name in EFFORTS},
            "simulated_seconds": self._seconds(),
        }
        advice = columns_of(status.advice, "estimated_dice", "low", "high", "expected_gain", "stop", "verdict")
        self._outcome.add("results", about, {"labelled_slices": len(picks)} | evaluation.summary() | effort | advice)
        for each in status.advice.classes:
            held_out = [float(row["dice"]) for row in evaluation.cases if row["class"] == each.name]
            row: Row = {"class": each.name, "labelled_slices": len(picks), "dice": fmean(held_out or [np.nan])}
            self._outcome.add("classes", about, row | columns_of(each, "checked", "estimated_dice", "low", "high"))
        self._outcome.add("cases", about, *evaluation.cases)
        if is_last and self._draws_figures:
            self._outcome.add("slices", about, *evaluation.slices)
            self._outcome.figures |= figures.contours(self._session.evaluator)
