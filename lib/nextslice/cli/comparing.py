"""The commands that compare strategies."""

import argparse
from pathlib import Path

from nextslice.cli.options import Commands, between


def add_commands(commands: Commands) -> None:
    _add_benchmark(commands.add_parser("benchmark", help="compare strategies on labelled data, through real servers"))
    report = commands.add_parser("report", help="write a benchmark's verdict and figures as one HTML page")
    report.add_argument("folder", type=Path, metavar="DIR", help="a benchmark's --out")
    report.add_argument("--out", type=Path, metavar="FILE", help="default: DIR/report.html")
    report.set_defaults(run=_report)


def _add_benchmark(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", nargs="?", type=Path, metavar="STUDY.toml", help="settings, which options overrule")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for the results; resumed if it has some"
    )
    parser.add_argument("--jobs", type=between(1, 4096), metavar="N", help="runs at once (default: one a core or GPU)")
    parser.add_argument("--ray", metavar="ADDRESS", help="spread the runs over this Ray cluster")
    setting = parser.add_argument_group("settings of the study", argument_default=argparse.SUPPRESS).add_argument
    setting("--images", metavar="DIR")
    setting("--labels", metavar="DIR", help="masks, named as their images")
    setting("--classes", metavar="A,B", help="names for the masks' values 1, 2, ... (default: numbered)")
    setting("--merge-classes", action=argparse.BooleanOptionalAction, help="treat all foreground as one class")
    setting("--class-table", metavar="FILE", help="each frame's class, for DEAL (default: its folder)")
    setting("--strategies", metavar="A,B", help="default: random and the recipe's own")
    setting("--seeds", metavar="N", help="default: 4")
    setting("--recipe", metavar="NAME", help="default, paper, deal or deal-paper")
    setting("--start-size", metavar="N", help="slices before the first round (default: a batch; paper: 10%%)")
    setting("--rounds", metavar="N", help="after the start (default: 4)")
    setting("--random-rounds", metavar="N", help="let random go on for longer, to see when it catches up")
    setting("--batch-size", metavar="N", help="slices a round (default: 8)")
    setting("--evaluate-every", metavar="N", help="rounds (default: 1)")
    setting("--ceiling", action=argparse.BooleanOptionalAction, help="train on the whole pool too (default: yes)")
    setting("--split", metavar="BY", help="patient (default) or slice")
    setting("--folds", metavar="K", help="default: 1, which holds out --test-share")
    setting("--test-share", metavar="SHARE", help="default: 0.2")
    setting("--patient-pattern", metavar="REGEX", help="finds the patient in a file's name (default: one a file)")
    setting("--conf", nargs=2, action="append", metavar=("KEY", "VALUE"), help="a server setting, such as: steps 50")
    parser.set_defaults(run=_benchmark)


def _benchmark(arguments: argparse.Namespace) -> None:
    from nextslice.benchmark.protocol import Protocol

    given = {key: value for key, value in vars(arguments).items() if key in Protocol.model_fields}
    protocol = Protocol.read(arguments.study, given | ({"conf": dict(given["conf"])} if "conf" in given else {}))

    from nextslice.benchmark.driver import benchmark

    benchmark(protocol, arguments.out, jobs_at_once=arguments.jobs, ray=arguments.ray)


def _report(arguments: argparse.Namespace) -> None:
    from nextslice.benchmark.report import write_report

    page = arguments.out or arguments.folder / "report.html"
    print(write_report(arguments.folder, page), f"The report is in {page}", sep="\n")
