"""DEAL's three kinds of job: a seed's CAMs and first segmenter, one method's cycles, and the ceiling."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from nextslice.benchmark.client import ServerError
from nextslice.benchmark.deal.examiner import FrameExaminer, dice, side_by_side, whole_field
from nextslice.benchmark.deal.methods import AS_IN_PAPER, MASKS_ONLY, METHODS, SERVED
from nextslice.benchmark.evaluation import Examiner, Row
from nextslice.benchmark.jobs import CEILING_ROUNDS, CEILING_STRETCH, Outcome, has_levelled
from nextslice.benchmark.session import Assignment, Session, Slot, session, without_rounds

CEILING_PROBES = 60


def start(assignment: Assignment, slot: Slot) -> Outcome:
    """The classifier, its CAMs, and a segmenter trained on them. Every method goes on from this state."""
    outcome, conf = Outcome(), AS_IN_PAPER | {"strategy": "random"}
    with session(assignment, slot, conf, keep_state=lambda state: setattr(outcome, "state", state)) as live:
        live.train(score=False)
        examiner = FrameExaminer(live, assignment.targets)
        row: Row = {
            "whole_field": fmean(dice(whole_field(case), case.truth()) for case in examiner.positive),
            "cam": examiner.dice("cam"),
        }
        outcome.add("start", {"labelled_slices": 0}, row | examiner.evaluate())
        slot.on_round()
    return outcome


def run(
    assignment: Assignment, slot: Slot, strategy: str, begun: Outcome, replay: Mapping[int, Sequence[str]] | None = None
) -> Outcome:
    """Round 0 is one more round with no mask: that of the pseudo labels, or the same training without them.

    `replay` holds each cycle's frames, for the method that is given another's.
    """
    method, count = METHODS[strategy], assignment.protocol.batch_size
    outcome = Outcome({"start": list(begun.tables["start"])})
    conf = method.conf | {"batch_size": count, "strategy": None if strategy == SERVED else "random"}
    state = without_rounds(begun.state) if strategy in (SERVED, MASKS_ONLY) else begun.state
    with session(assignment, slot, conf, state=state) as live:
        examiner, labelled = FrameExaminer(live, assignment.targets), 0
        for cycle in range(assignment.protocol.rounds + 1):
            if replay is not None:
                names = list(replay.get(cycle, ()))
                for name in names:
                    live.annotator.label(name, [0])
            elif cycle == 1 and method.scoring:
                names = _served(live, "random", count // 2)
                live.client.call("POST", f"/scoring/{method.scoring}?run_sync=true")
                names += _served(live, method.strategy, count - count // 2)
            else:
                names = _served(live, method.strategy, count) if cycle else []
            if not set(names) <= assignment.targets:
                raise ServerError(f"Frames of another class were requested: {set(names) - assignment.targets}")
            labelled += len(names)
            outcome.add("picks", {"round": cycle}, *(Row(case=name) for name in names))

            row: Row = {"dice": 0.0, "false_alarms": 0.0, "false_alarm_area": 0.0, "pseudo_labels": 0}
            if labelled or strategy != MASKS_ONLY:
                # With no round 0 of its own, the method without CAMs makes up for that training in its first cycle.
                for _ in range(1 + (strategy == MASKS_ONLY and cycle == 1)):
                    live.train(score=cycle < assignment.protocol.rounds)
                record = live.client.call("GET", f"/nextslice/rounds/{live.client.status().round}").json()
                row = examiner.evaluate() | {"pseudo_labels": (record["weak_labels"] or {}).get("pseudo_labels", 0)}
            outcome.add("results", {"round": cycle, "labelled_slices": labelled}, row)

            if cycle == 0 and method.strategy in ("deal", "cam-dice"):
                scoring = "cam-divergence" if method.strategy == "deal" else "cam-dice"
                live.client.call("POST", f"/scoring/{scoring}?run_sync=true")
            if cycle == 0 and strategy == "deal" and assignment.seed == assignment.fold.number == 0:
                outcome.figures = side_by_side(live)
            if cycle:
                slot.on_round()
    return outcome


def ceiling(assignment: Assignment, slot: Slot) -> Outcome:
    """Train on every mask of the pool until its own Dice levels off. The test frames are looked at once, afterwards."""
    outcome, steps = Outcome(), assignment.protocol.conf.get("steps")
    with session(assignment, slot, {"weak_labels": "never", "strategy": "random"}) as live:
        positive = [case for case in assignment.fold.pool if case.name in assignment.targets]
        for case in positive:
            live.annotator.label(case.name, [0])
        probes = positive[:: max(1, len(positive) // CEILING_PROBES)]
        probe, curve = Examiner(live.client, probes, live.folder / "probes"), list[float]()
        while len(curve) < CEILING_ROUNDS and not has_levelled(curve):
            live.train(score=False, steps=CEILING_STRETCH * int(steps) if steps else None)
            curve.append(probe.dice())
        about: Row = {"labelled_slices": len(positive), "rounds": len(curve), "levelled_off": has_levelled(curve)}
        outcome.add("ceiling", about, FrameExaminer(live, assignment.targets).evaluate())
        slot.on_round()
    return outcome


def _served(live: Session, strategy: str, count: int) -> list[str]:
    return [sample.volume for sample in live.answer_batch(strategy, count)]
