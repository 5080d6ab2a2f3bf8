"""Every strategy by name. A line here puts one into the viewers and the contract tests."""

from nextslice.strategies.base import Strategy
from nextslice.strategies.entropy import entropy
from nextslice.strategies.entropy_first import entropy_umap
from nextslice.strategies.random import random
from nextslice.strategies.representative import umap
from nextslice.strategies.typiclust import typiclust

STRATEGIES: dict[str, Strategy] = {
    "entropy-umap": entropy_umap,
    "entropy": entropy,
    "umap": umap,
    "typiclust": typiclust,
    "random": random,
}
