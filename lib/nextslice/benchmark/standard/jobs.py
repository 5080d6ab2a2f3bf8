"""The three kinds of work: a seed's shared start, one strategy's run from it, and the full-data ceiling."""

from nextslice.benchmark.ceiling import ceiling_steps, has_levelled, train_until_level
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.outcome import Outcome, Row, dice_in_words
from nextslice.benchmark.protocol import FOREGROUND_RANDOM
from nextslice.benchmark.session import RunSpec, Slot, open_session
from nextslice.benchmark.standard.rounds import RoundByRound

CEILING_STEPS = 600
CEILING_PROBES = 8


def start(spec: RunSpec, slot: Slot) -> Outcome:
    """Label the start set and train on it. Every strategy goes on from a copy of this very state."""
    outcome = Outcome()
    size = spec.start_slices
    strategy = "random" if spec.protocol.recipe == "paper" or spec.protocol.tools == "boxes" else "typiclust"
    conf = {"strategy": strategy, "batch_size": min(size, 1000), "candidates": None}
    with open_session(spec, slot, conf, keep_state=lambda state: setattr(outcome, "state", state)) as session:
        RoundByRound(spec, session, outcome).round(0, strategy, size, score=False)
    return outcome


def run(spec: RunSpec, slot: Slot, strategy: str, shared_start: Outcome) -> Outcome:
    """Run one strategy's rounds, from a copy of its seed's start."""
    protocol = spec.protocol
    outcome = Outcome({table: list(rows) for table, rows in shared_start.tables.items()})
    conf = {"strategy": "random" if strategy == FOREGROUND_RANDOM else strategy, "batch_size": protocol.batch_size}
    with open_session(spec, slot, conf, state=shared_start.state) as session:
        rounds = RoundByRound(spec, session, outcome)
        for number in range(1, protocol.rounds_of(strategy) + 1):
            rounds.round(number, strategy, protocol.batch_size, score=number < protocol.rounds)
            dice = f", {dice_in_words(outcome.tables['results'][-1])}" if protocol.is_evaluated(number) else ""
            slot.on_round(f"round {number} of {protocol.rounds_of(strategy)}{dice}")
    return outcome


def ceiling(spec: RunSpec, slot: Slot) -> Outcome:
    """Train on the whole pool until its own Dice levels off. The test cases are looked at once, afterwards."""
    protocol = spec.protocol
    pool = spec.fold.pool
    outcome = Outcome()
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
        curve = train_until_level(session, slot, probe, steps, at_least)
        about: Row = {"labelled_slices": spec.fold.pool_slices, "rounds": len(curve)}
        outcome.add("ceiling", about | {"levelled_off": has_levelled(curve)}, session.evaluator.evaluate().summary())
    return outcome
