"""DEAL's three kinds of job: a seed's CAMs and first segmenter, one method's cycles, and the ceiling."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from nextslice.benchmark.client import ServerError
from nextslice.benchmark.deal.evaluator import FrameExaminer, dice, side_by_side, whole_field
from nextslice.benchmark.deal.methods import AS_IN_PAPER, MASKS_ONLY, METHODS, SERVED
from nextslice.benchmark.evaluation import Evaluator, Row
from nextslice.benchmark.jobs import CEILING_ROUNDS, CEILING_STRETCH, Outcome, has_levelled
from nextslice.benchmark.session import Assignment, Session, Slot, as_of_round, session

ONE_PROBE_IN = 10


def start(assignment: Assignment, slot: Slot) -> Outcome:
    """The classifier, its CAMs and a segmenter trained on them. A second round is the control for pseudo labels."""
    outcome, conf = Outcome(), AS_IN_PAPER | {"strategy": "random"}
    with session(assignment, slot, conf, keep_state=lambda state: setattr(outcome, "state", state)) as live:
        live.train(score=False)
        evaluator = FrameExaminer(live, assignment.targets)
        row: Row = {
            "whole_field": fmean(dice(whole_field(case), case.truth()) for case in evaluator.positive),
            "cam": evaluator.dice("cam"),
        }
        outcome.add("start", {"labelled_slices": 0}, row | evaluator.evaluate())
        outcome.add("results", {"round": 0, "labelled_slices": 0}, _round(live, evaluator, is_last=False))
        slot.on_round()
    return outcome


def run(
    assignment: Assignment, slot: Slot, strategy: str, begun: Outcome, replay: Mapping[int, Sequence[str]] | None = None
) -> Outcome:
    """`replay` holds each cycle's frames, for the method that is given another's."""
    method, count, cycles = METHODS[strategy], assignment.protocol.batch_size, assignment.protocol.rounds
    outcome, no_masks = Outcome({"start": list(begun.tables["start"])}), Row(round=0, labelled_slices=0)
    conf = method.conf | {"batch_size": count, "strategy": None if strategy == SERVED else "random"}
    with session(assignment, slot, conf, state=as_of_round(begun.state, method.shared_rounds)) as live:
        evaluator, labelled = FrameExaminer(live, assignment.targets), 0
        if method.conf == AS_IN_PAPER:
            outcome.add("results", {}, *begun.tables["results"])
        elif strategy == MASKS_ONLY:
            outcome.add("results", no_masks, dict.fromkeys(begun.tables["results"][0].keys() - no_masks.keys(), 0))
        else:
            outcome.add("results", no_masks, _round(live, evaluator, is_last=False))
        if strategy == "deal" and assignment.seed == assignment.fold.number == 0:
            outcome.figures = side_by_side(live)

        for cycle in range(1, cycles + 1):
            if replay is not None:
                for name in (names := list(replay[cycle])):
                    live.annotator.label(name, [0])
            else:
                names = _served(live, "random", count // 2) if cycle == 1 and method.needs_labels else []
                if cycle == 1 and method.scoring:
                    live.client.call("POST", f"/scoring/{method.scoring}?run_sync=true")
                names += _served(live, method.strategy, count - len(names))
            if not set(names) <= assignment.targets:
                raise ServerError(f"Frames of another class were requested: {set(names) - assignment.targets}")
            labelled += len(names)
            outcome.add("picks", {"round": cycle}, *(Row(case=name) for name in names))
            if strategy == MASKS_ONLY and cycle == 1:  # it has had no round yet, and gets as much training as its rival
                live.train(score=False)
            row = _round(live, evaluator, is_last=cycle == cycles)
            outcome.add("results", {"round": cycle, "labelled_slices": labelled}, row)
            slot.on_round()
    return outcome


def ceiling(assignment: Assignment, slot: Slot) -> Outcome:
    """Train until Dice levels off on a tenth of the pool that is held back, then once more with that too.

    The test frames are looked at once, afterwards.
    """
    outcome, given = Outcome(), assignment.protocol.conf.get("steps")
    steps = CEILING_STRETCH * int(given) if given else None
    with session(assignment, slot, {"weak_labels": "never", "strategy": "random"}) as live:
        positive = [case for case in assignment.fold.pool if case.name in assignment.targets]
        probes, curve = positive[::ONE_PROBE_IN], list[float]()
        for case in (case for number, case in enumerate(positive) if number % ONE_PROBE_IN):
            live.annotator.label(case.name, [0])
        probe = Evaluator(live.client, probes, live.folder / "probes")
        while len(curve) < CEILING_ROUNDS and not has_levelled(curve):
            live.train(score=False, steps=steps)
            curve.append(probe.dice())
        for case in probes:
            live.annotator.label(case.name, [0])
        live.train(score=False, steps=steps)
        about: Row = {"labelled_slices": len(positive), "rounds": len(curve) + 1, "levelled_off": has_levelled(curve)}
        outcome.add("ceiling", about, FrameExaminer(live, assignment.targets).evaluate())
        slot.on_round()
    return outcome


def _served(live: Session, strategy: str, count: int) -> list[str]:
    return [sample.volume for sample in live.answer_batch(strategy, count)]


def _round(live: Session, evaluator: FrameExaminer, *, is_last: bool) -> Row:
    live.train(score=not is_last)
    weak = live.client.call("GET", f"/nextslice/rounds/{live.client.status().round}").json()["weak_labels"]
    return evaluator.evaluate(false_alarms=is_last) | {"pseudo_labels": weak["pseudo_labels"] if weak else 0}
