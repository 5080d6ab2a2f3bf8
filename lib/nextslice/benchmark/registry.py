"""The kinds of benchmark, found by the name of a recipe."""

from collections.abc import Mapping
from pathlib import Path

from nextslice.benchmark.deal.experiment import DEAL
from nextslice.benchmark.experiment import Experiment
from nextslice.benchmark.protocol import Protocol, read_study_file
from nextslice.benchmark.standard.experiment import STANDARD
from nextslice.errors import UserError

EXPERIMENTS = {recipe: experiment for experiment in (STANDARD, DEAL) for recipe in experiment.protocol.recipes}


def experiment_for(recipe: object, *, source: str = "The setting") -> Experiment:
    """Return the experiment for a recipe's name, as it was typed. `source` begins the error for an unknown one."""
    if (name := str(recipe).strip().lower()) not in EXPERIMENTS:
        raise UserError(f"{source} recipe {recipe}: no such recipe; choose from {', '.join(EXPERIMENTS)}.")
    return EXPERIMENTS[name]


def read_protocol(file: Path | None, overrides: Mapping[str, object]) -> Protocol:
    """Read and check a benchmark's settings.

    Args:
        file: A TOML study file, if there is one.
        overrides: Settings from the command line, which overrule the file's.
    """
    stored = read_study_file(file) if file else {}
    recipe = overrides.get("recipe", stored.get("recipe", "default"))
    experiment = experiment_for(recipe, source=f"{file}:" if file else "The setting")
    return experiment.protocol.of(stored, overrides, file)
