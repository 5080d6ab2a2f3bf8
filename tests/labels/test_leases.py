"""Who holds a slice or a case."""

import pytest

from nextslice.labels.assignments import Holder
from nextslice.study.case_list import CaseQuery

ANN, ANNS_OTHER_TAB, BO = Holder("ann", "1"), Holder("ann", "2"), Holder("bo", "3")


@pytest.fixture
def one(bench):
    return bench.add("a", shape=(12, 10, 1)).open(auto_train=False)


def lease(bench, holder):
    return bench.store.find(bench.study.assignments.next_sample("random", holder=holder).id)


def test_someone_who_comes_back_is_told_who_has_their_slice_now(one):
    assignments, first = one.study.assignments, lease(one, ANN)
    assignments.release(first, ANN)
    second = lease(one, BO)
    assert [assignments.renew(first, ANN, take=take).held_by for take in (False, True)] == ["bo", "bo"]
    assignments.release(second, BO)
    assert assignments.renew(first, ANN).lease_seconds == 3600


def test_a_copied_tab_neither_shares_the_lease_nor_ends_it_but_can_take_it(one):
    assignments, ref = one.study.assignments, lease(one, ANN)
    assert [assignments.renew(ref, holder).held_by for holder in (ANNS_OTHER_TAB, BO)] == ["ann", "ann"]
    assert assignments.release(ref, ANNS_OTHER_TAB) == 0
    assert assignments.renew(ref, ANNS_OTHER_TAB, take=True).held_by is None
    assert assignments.renew(ref, ANN).held_by == "ann"


def test_a_slice_that_is_opened_by_choice_names_whoever_was_given_it(one):
    assignments, given = one.study.assignments, lease(one, ANN)
    opened = assignments.open_slice(given, 0, BO)
    assert assignments.other_holder(opened) == assignments.renew(one.store.find(opened.id), BO).held_by == "ann"
    assert assignments.renew(given, ANN).held_by is None


@pytest.mark.parametrize("end", ["a reviewer frees it", "she logs out"])
def test_a_case_that_was_opened_by_its_link_is_held_until_it_is_given_up(one, end):
    assignments, ref = one.study.assignments, one.store.find("a")
    assert assignments.hold_case(ref, ANN).assignment
    assert (assignments.next_case(BO), assignments.hold_case(ref, BO, take=True).held_by) == (None, "ann")
    assert one.study.cases.list(CaseQuery()).cases[0].held_by == "ann"
    if end == "she logs out":
        assignments.release_all("ann")
    else:
        assignments.free_case(ref)
    assert assignments.next_case(BO).name == "a"
