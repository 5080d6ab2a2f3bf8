"""Choosing between a box and an outline, and what a box replaces in a rough answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import floats, integers

from nextslice.interaction.box_trials import BoxTrial
from nextslice.interaction.change import Change
from nextslice.interaction.prompts import Prompt
from nextslice.interaction.questions import choose_question
from nextslice.interaction.simulated import sloppy_box, structures


def trials(dice, *, boxes=1, seconds=25, count=4):
    return [BoxTrial(dice=dice, boxes=boxes, outline_seconds=seconds)] * count


@pytest.mark.parametrize(
    ("found", "agreement", "takes_box", "why"),
    [
        (trials(0.95, count=1), None, False, "first labels are exact"),
        (trials(0.9), None, True, "Dice 0.90, in about 28% of the time"),
        (trials(0.9), 0.8, True, "Dice 0.90"),
        (trials(0.5), None, False, "too rough"),
        (trials(0.79, count=2), None, False, "too rough"),
        (trials(0.79, count=12), None, True, "Dice 0.79"),
        (trials(0.9, boxes=30, seconds=130), None, False, "would save little time"),
        (trials(0.9, seconds=12), None, False, "would save little time"),
        (trials(0.85, seconds=15), 0.9, False, "no longer pay"),
    ],
)
def test_a_box_is_asked_for_while_it_teaches_more_in_a_second(found, agreement, takes_box, why):
    question = choose_question(found, agreement)
    assert question.takes_box == takes_box
    assert why in question.why


@given(floats(0, 1), floats(0, 1), floats(0, 1), floats(3, 100))
def test_a_better_model_never_brings_boxes_back(dice, one, other, seconds):
    worse, better = (choose_question(trials(dice, seconds=seconds), each) for each in sorted([one, other]))
    assert worse.takes_box >= better.takes_box


@given(integers(0, 39), integers(0, 39), integers(1, 40), integers(0, 1000))
def test_a_sloppy_box_stays_on_the_picture_and_meets_its_structure(row, column, side, seed):
    inside = np.zeros((40, 40), bool)
    inside[row : row + side, column : column + side] = True
    [structure] = structures(inside)
    corners = sloppy_box(structure, np.random.default_rng(seed))
    assert 0 <= corners.min() <= corners.max() < 40
    assert inside[Prompt("box", corners).bounds.pixels].any()


@pytest.mark.parametrize(("replaces", "spill", "island"), [("inside", 1, 1), ("structure", 0, 1), ("class", 0, 0)])
def test_a_box_replaces_as_much_as_it_is_told_but_nothing_painted(bench, replaces, spill, island):
    classes = bench.add("a").open(labels="organ").study.classes.current
    mask = np.zeros((40, 40), np.uint8)
    mask[5:25, 5:25] = mask[32:36, 32:36] = mask[0, 39] = 1
    painted = np.zeros(mask.shape, bool)
    painted[0, 39] = True
    outline = np.zeros(mask.shape, bool)
    outline[6:18, 6:18] = True
    after = Change(mask, painted, classes, 1, Prompt("box", np.array([[5, 5], [19, 19]]))).to(outline, replaces)
    assert after[outline].all()
    assert (after[19, 19], after[22, 15], after[33, 33], after[0, 39]) == (0, spill, island, 1)
