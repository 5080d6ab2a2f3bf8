"""Foreground-aware random selection, a harder baseline than plain random.

It reads the ground truth to choose, which no server may, so it exists only in the benchmark.
"""

from collections.abc import Mapping
from typing import TypeVar

from numpy.random import Generator

T = TypeVar("T")
FOREGROUND_SHARE = 2 / 3


def foreground_random(open_slices: Mapping[T, frozenset[int]], *, count: int, rng: Generator) -> list[T]:
    """Pick two thirds from slices that hold a class chosen at random, and the rest from anywhere.

    Args:
        open_slices: The classes on each unlabelled slice.
    """
    left, picks = dict(open_slices), []
    for number in range(min(count, len(left))):
        candidates = list(left)
        if number < round(FOREGROUND_SHARE * count) and (classes := sorted(frozenset().union(*left.values()))):
            wanted = classes[rng.integers(len(classes))]
            candidates = [key for key in candidates if wanted in left[key]]
        picks.append(candidates[rng.integers(len(candidates))])
        del left[picks[-1]]
    return picks
