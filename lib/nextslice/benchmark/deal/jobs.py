"""DEAL's three kinds of work: a seed's CAMs and first segmenter, one variant's cycles, and the ceiling."""

import csv
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from statistics import fmean
from zipfile import ZipFile

from nextslice.benchmark.ceiling import ceiling_steps, has_levelled, train_until_level
from nextslice.benchmark.deal.evaluator import FrameEvaluator, side_by_side, whole_field
from nextslice.benchmark.deal.protocol import target_frames
from nextslice.benchmark.deal.variants import AS_IN_PAPER, VARIANTS, WITHOUT_CAMS
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.interface import ServerError
from nextslice.benchmark.outcome import Outcome, Row, columns_of, dice_in_words
from nextslice.benchmark.session import RunSpec, Session, Slot, open_session
from nextslice.dataset.settings import Settings
from nextslice.images.masks.counting import dice

ONE_PROBE_IN = 10
NO_MODEL: Row = dict.fromkeys(("dice", "dice_with_false_alarms", "false_alarms", "false_alarm_area"), math.nan)


def start(spec: RunSpec, slot: Slot) -> Outcome:
    """Train the classifier, and a segmenter on its CAMs. A second such round is the control for pseudo labels."""
    outcome = Outcome()
    conf = AS_IN_PAPER | {"strategy": "random"}
    with _open_session(spec, slot, conf, keep_state=lambda state: setattr(outcome, "state", state)) as session:
        session.train(score=False)
        evaluator = FrameEvaluator(session, _targets(spec))
        row: Row = {
            "whole_field": fmean(dice(whole_field(case), case.truth()) for case in evaluator.positive),
            "cam": evaluator.dice("cam"),
        }
        outcome.add("start", {"labelled_slices": 0}, row | evaluator.evaluate())
        slot.on_round(f"the CAMs have Dice {row['cam']:.3f}")
        outcome.add("results", {"round": 0, "labelled_slices": 0}, _train_and_evaluate(session, evaluator))
    return outcome


def run(spec: RunSpec, slot: Slot, strategy: str, shared_start: Outcome) -> Outcome:
    """Run one variant's cycles, from as much of its seed's start as it shares."""
    variant = VARIANTS[strategy]
    count = spec.protocol.batch_size
    cycles = spec.protocol.rounds
    outcome = Outcome({"start": list(shared_start.tables["start"])})
    no_masks = Row(round=0, labelled_slices=0)
    is_served = variant.strategy == "default"
    state = None
    conf = variant.conf | {"batch_size": count, "strategy": None if is_served else "random"}
    if variant.knows_classes:
        state = _without_later_rounds(shared_start.state, variant.shared_rounds)
    else:
        conf |= dict.fromkeys(type(spec.protocol.server_settings()).model_fields.keys() - Settings.model_fields.keys())
    with _open_session(spec, slot, conf, state=state) as session:
        evaluator = FrameEvaluator(session, _targets(spec))
        labelled = 0
        if variant.conf == AS_IN_PAPER:
            outcome.add("results", {}, *shared_start.tables["results"])
        elif strategy in WITHOUT_CAMS:
            outcome.add("results", no_masks, NO_MODEL | {"pseudo_labels": 0})
        else:
            outcome.add("results", no_masks, _train_and_evaluate(session, evaluator, false_alarms=is_served))
        if strategy == "deal" and spec.seed == spec.fold.number == 0:
            outcome.figures = side_by_side(session)

        for cycle in range(1, cycles + 1):
            if spec.given_picks:
                for name in (names := list(spec.given_picks[cycle])):
                    session.annotator.label(name, [0])
            elif not variant.knows_classes:
                names = _label_until(session, _targets(spec), count)
            else:
                names = _label_batch(session, "random", count // 2) if cycle == 1 and variant.needs_labels else []
                if cycle == 1 and variant.scoring:
                    session.client.score(variant.scoring)
                names += _label_batch(session, variant.strategy, count - len(names))
            if not set(names) <= _targets(spec):
                raise ServerError(f"Frames of another class were requested: {set(names) - _targets(spec)}")
            labelled += len(names)
            outcome.add("picks", {"round": cycle}, *(Row(case=name) for name in names))
            if strategy in WITHOUT_CAMS and cycle == 1:  # it has had no round yet, and gets as much as its rival
                session.train(score=False)
            is_last = cycle == cycles
            row = _train_and_evaluate(session, evaluator, score=not is_last, false_alarms=is_served or is_last)
            outcome.add("results", {"round": cycle, "labelled_slices": labelled}, row)
            slot.on_round(f"cycle {cycle} of {cycles}, {dice_in_words(outcome.tables['results'][-1])}")
    return outcome


def ceiling(spec: RunSpec, slot: Slot) -> Outcome:
    """Train until Dice levels off on a tenth of the pool that is held back, then once more with that too.

    The test frames are looked at once, afterwards.
    """
    outcome = Outcome()
    steps = ceiling_steps(spec.protocol)
    with _open_session(spec, slot, {"weak_labels": "never", "strategy": "random"}) as session:
        positive = [case for case in spec.fold.pool if case.name in _targets(spec)]
        probes = positive[::ONE_PROBE_IN]
        for case in (case for number, case in enumerate(positive) if number % ONE_PROBE_IN):
            session.annotator.label(case.name, [0])
        probe = Evaluator(session.client, probes, session.folder / "probes")
        curve = train_until_level(session, slot, probe, steps)
        for case in probes:
            session.annotator.label(case.name, [0])
        session.train(score=False, steps=steps)
        about: Row = {"labelled_slices": len(positive), "rounds": len(curve) + 1, "levelled_off": has_levelled(curve)}
        outcome.add("ceiling", about, FrameEvaluator(session, _targets(spec)).evaluate())
    return outcome


@contextmanager
def _open_session(
    spec: RunSpec,
    slot: Slot,
    conf: dict[str, object],
    *,
    state: bytes | None = None,
    keep_state: Callable[[bytes], None] | None = None,
) -> Iterator[Session]:
    """Open a session whose server is told the class of each frame in the pool."""
    with tempfile.TemporaryDirectory(prefix="nextslice-classes-", dir=slot.scratch) as folder:
        table = Path(folder, "classes.csv")
        with table.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows((case.name, spec.image_classes[case.name]) for case in spec.fold.pool)
        with open_session(spec, slot, {"classes": table} | conf, state=state, keep_state=keep_state) as session:
            yield session


def _targets(spec: RunSpec) -> set[str]:
    return target_frames(spec.image_classes, spec.classes[0])


def _without_later_rounds(state: bytes, last_round: int) -> bytes:
    """Remove the rounds after `last_round` from a zipped state folder."""
    last = f"rounds/{last_round:04d}"
    with ZipFile(BytesIO(state)) as old, ZipFile(buffer := BytesIO(), "w") as new:
        for name in old.namelist():
            if not name.startswith("rounds/") or name[: len(last)] <= last:
                new.writestr(name, old.read(name))
    return buffer.getvalue()


def _label_batch(session: Session, strategy: str, count: int) -> list[str]:
    return [request.volume for request, _ in session.answer_batch(strategy, count)]


def _label_until(session: Session, targets: set[str], count: int) -> list[str]:
    """Answer a server that may ask for any frame, until `count` of the answers show the target."""
    names: list[str] = []
    while len(names) < count and (sample := session.annotator.label_next()):
        names += targets & {sample.volume}
    return names


def _train_and_evaluate(
    session: Session, evaluator: FrameEvaluator, *, score: bool = True, false_alarms: bool = False
) -> Row:
    session.train(score=score)
    status = session.client.status()
    weak = session.client.round(status.round).model_dump().get("weak_labels")
    estimate = columns_of(status.advice, "estimated_dice", "low", "high")
    pseudo: Row = {"pseudo_labels": weak["pseudo_labels"] if weak else 0}
    return evaluator.evaluate(false_alarms=false_alarms) | pseudo | estimate
