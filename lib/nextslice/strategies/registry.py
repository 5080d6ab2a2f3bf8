"""Every strategy by name. A line here puts one into the viewers, the benchmark and the contract tests."""

import logging
import re
from importlib.metadata import entry_points

from nextslice.strategies.badge import badge
from nextslice.strategies.base import Strategy
from nextslice.strategies.clasp import clasp
from nextslice.strategies.coreset import coreset
from nextslice.strategies.entropy import entropy
from nextslice.strategies.entropy_cover import entropy_cover
from nextslice.strategies.entropy_first import entropy_pca, entropy_random, entropy_umap
from nextslice.strategies.entropy_last import pca_entropy, random_entropy, umap_entropy
from nextslice.strategies.meal import meal, meal_ft
from nextslice.strategies.random import random
from nextslice.strategies.representative import pca, umap
from nextslice.strategies.stochastic_batches import stochastic_batches
from nextslice.strategies.suggestive import suggestive
from nextslice.strategies.typiclust import typiclust

logger = logging.getLogger(__name__)

DEFAULT_STRATEGY = "entropy-cover"
ENTRY_POINT_GROUP = "nextslice.strategies"
RESERVED_NAMES = ("default", "validation", "revisit", "foreground-random")

STRATEGIES: dict[str, Strategy] = {
    DEFAULT_STRATEGY: entropy_cover,
    "entropy-umap": entropy_umap,
    "random": random,
    "entropy": entropy,
    "umap": umap,
    "pca": pca,
    "entropy-pca": entropy_pca,
    "entropy-random": entropy_random,
    "umap-entropy": umap_entropy,
    "pca-entropy": pca_entropy,
    "random-entropy": random_entropy,
    "coreset": coreset,
    "meal": meal,
    "meal-ft": meal_ft,
    "suggestive": suggestive,
    "clasp": clasp,
    "stochastic-batches": stochastic_batches,
    "typiclust": typiclust,
    "badge": badge,
}


def _add_installed() -> None:
    """A broken package is named and passed over, so that it cannot keep annotators from their study."""
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            if point.name in (*STRATEGIES, *RESERVED_NAMES) or not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", point.name):
                raise ValueError("its name is taken, or is not made of a-z, 0-9, - and _")
            if not isinstance(strategy := point.load(), Strategy):
                raise TypeError("it is not decorated with Strategy.needing")
            STRATEGIES[point.name] = strategy
        except Exception as error:
            logger.warning("The strategy %s (%s) is left out: %s", point.name, point.value, error)


_add_installed()
