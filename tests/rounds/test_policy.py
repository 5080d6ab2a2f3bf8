"""What the policy says is due. It needs no study."""

from dataclasses import replace

import pytest

from nextslice.dataset.settings import Settings
from nextslice.rounds.policy import DEFAULT_MAX_SCORED, Demand, Policy, Standing
from nextslice.rounds.worker.providers import PROVIDERS
from nextslice.strategies.base import MODEL_FREE

POLICY = Policy(Settings(batch_size=4))
IDLE = Standing(round=0, has_model=False, is_training=False, new_slices=0, is_fully_labelled=False)
DEFAULT = Demand(frozenset({"entropy-cover"}))


@pytest.mark.parametrize(
    ("new_slices", "is_fully_labelled", "is_due"),
    [(3, False, False), (4, False, True), (1, True, True), (0, True, False)],
)
def test_a_round_is_due_after_a_batch_or_the_pools_last_slices(new_slices, is_fully_labelled, is_due):
    standing = replace(IDLE, new_slices=new_slices, is_fully_labelled=is_fully_labelled)
    assert POLICY.is_due_for_answers(standing) == is_due
    assert not Policy(Settings(batch_size=4, auto_train=False)).is_due_for_answers(standing)


def test_each_round_that_needs_no_mask_is_tried_once():
    first = replace(IDLE, rounds_without_masks=2)
    second = replace(first, round=1, has_model=True, tried_without_masks=1)
    assert POLICY.is_due_without_masks(first)
    assert POLICY.is_due_without_masks(second)
    assert not POLICY.is_due_without_masks(IDLE)
    assert not POLICY.is_due_without_masks(replace(first, tried_without_masks=1))
    assert not POLICY.is_due_without_masks(replace(second, round=2, tried_without_masks=2))


def test_no_round_is_due_while_frames_are_to_be_judged():
    due = replace(IDLE, new_slices=4, rounds_without_masks=1)
    waiting = replace(due, has_frames_to_judge=True)
    for is_due in (POLICY.is_due_for_answers, POLICY.is_due_without_masks):
        assert is_due(due)
        assert not is_due(waiting)


def test_only_the_default_strategy_gets_a_sample_unasked():
    large = 2 * DEFAULT_MAX_SCORED
    with_entropy = Demand(DEFAULT.strategies | {"entropy"})
    assert POLICY.max_scored(DEFAULT, large) == DEFAULT_MAX_SCORED
    assert POLICY.max_scored(DEFAULT, DEFAULT_MAX_SCORED) is None
    assert POLICY.max_scored(with_entropy, large) is None
    assert Policy(Settings(max_scored=50)).max_scored(with_entropy, large) == 50
    assert Policy(Settings(), samples_large_pools=False).max_scored(DEFAULT, large) is None


def test_the_map_is_wanted_but_no_pick_waits_for_it():
    needs = POLICY.needs(DEFAULT)
    assert POLICY.lacking(DEFAULT, needs) == {"entropy", "umap"}
    assert "umap" not in needs


def test_every_array_has_one_provider_and_its_inputs_come_first():
    given = set()
    for provider in PROVIDERS:
        assert given >= set(provider.inputs)
        assert given.isdisjoint(provider.gives)
        given |= provider.gives
    assert given >= Settings().arrays - MODEL_FREE
