"""The command that compares strategies."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nextslice.cli.options import CommandWithConf, Conf

commands = typer.Typer()


def _setting(metavar: str, description: str) -> Any:
    """Declare a key of the study file. It stays text, so that `Protocol` checks the file and the options alike."""
    return typer.Option(metavar=metavar, help=description)


@commands.command(cls=CommandWithConf)
def benchmark(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the results; resumed if it has some.")],
    study: Annotated[
        Path | None, typer.Argument(metavar="STUDY.toml", help="Settings, which options overrule.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, max=4096, metavar="N", help="Runs at once (default: one a core or GPU; replay: 1)."),
    ] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Spread the runs over this Ray cluster.")] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Run each study in this process, with no server. The results are the same.")
    ] = False,
    images: Annotated[str | None, _setting("DIR", "The images.")] = None,
    labels: Annotated[str | None, _setting("DIR", "Masks, named as their images.")] = None,
    classes: Annotated[
        str | None, _setting("A,B", "Names for the masks' values 1, 2, ... (default: numbered).")
    ] = None,
    merge_classes: Annotated[bool | None, typer.Option(help="Treat all foreground as one class.")] = None,
    class_table: Annotated[
        str | None, _setting("FILE", "Each frame's class, for recipes that learn from it (default: its folder).")
    ] = None,
    strategies: Annotated[str | None, _setting("A,B", "Default: random and the recipe's own.")] = None,
    seeds: Annotated[str | None, _setting("N", "Default: 4.")] = None,
    recipe: Annotated[str | None, _setting("NAME", "default, paper, or another in docs/benchmark.md.")] = None,
    start_size: Annotated[
        str | None, _setting("N", "Slices before the first round (default: a batch; paper: 10%).")
    ] = None,
    rounds: Annotated[str | None, _setting("N", "Rounds after the start (default: 4).")] = None,
    random_rounds: Annotated[
        str | None, _setting("N", "Let random go on for longer, to see when it catches up.")
    ] = None,
    minutes: Annotated[str | None, _setting("N", "A budget of simulated minutes, spread over the rounds.")] = None,
    batch_size: Annotated[str | None, _setting("N", "Slices a round (default: 8).")] = None,
    evaluate_every: Annotated[str | None, _setting("N", "Rounds between tests (default: 1).")] = None,
    ceiling: Annotated[bool | None, typer.Option(help="Train on the whole pool too (default: yes).")] = None,
    tools: Annotated[
        str | None,
        _setting("NAME", "How the annotator answers: brush (default), clicks, boxes, or all that a page offers."),
    ] = None,
    split: Annotated[str | None, _setting("BY", "patient (default) or slice.")] = None,
    folds: Annotated[str | None, _setting("K", "Default: 1, which holds out --test-share.")] = None,
    test_share: Annotated[str | None, _setting("SHARE", "Default: 0.2.")] = None,
    patient_pattern: Annotated[
        str | None, _setting("REGEX", "Finds the patient in a file's name (default: one a file).")
    ] = None,
    conf: Conf = None,
) -> None:
    """Compare strategies on labelled data, through real servers or replayed without them."""
    from nextslice.benchmark import driver
    from nextslice.benchmark.registry import read_protocol

    options = context.params | {"conf": dict(conf) if conf else None}
    not_settings = ("out", "study", "jobs", "ray", "replay")
    protocol = read_protocol(
        study, {key: value for key, value in options.items() if value is not None and key not in not_settings}
    )
    driver.benchmark(protocol, out, jobs_at_once=jobs, ray=ray, replay=replay)
