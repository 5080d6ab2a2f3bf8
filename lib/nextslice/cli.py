"""The `nextslice` command. Each subcommand imports what it needs, so that `--help` is quick."""

import argparse
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nextslice import __version__
from nextslice.errors import UserError

STUDIES_HELP = "the folder of images, or a DICOMweb address"


def main(words: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(words)
    # Unwinding, rather than dying on the signal, stops child processes and removes temporary folders.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        arguments.run(arguments)
    except UserError as error:
        sys.exit(f"nextslice: {error}")
    except OSError as error:
        sys.exit(f"nextslice: {error.filename or 'A file'} cannot be used: {error.strerror or error}.")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nextslice", description="Tells an annotator which slice to label next. For research; not a medical device."
    )
    parser.add_argument("--version", action="version", version=f"nextslice {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="watch the loop on generated images; needs no data and no network")
    demo.add_argument("--rounds", type=_between(1, 40), default=4, help="default: %(default)s")
    demo.add_argument("--port", type=_between(1, 65535), default=8000, help="default: %(default)s, else a free one")
    demo.add_argument(
        "--stay",
        action=argparse.BooleanOptionalAction,
        default=sys.stdout.isatty(),
        help="keep the server up afterwards (default: in a terminal)",
    )
    demo.set_defaults(run=_demo)

    serve = commands.add_parser("serve", help="start the server on 127.0.0.1 for a folder of images, or a PACS")
    serve.add_argument("studies", metavar="STUDIES", help=STUDIES_HELP)
    serve.add_argument("--port", type=_between(1, 65535), default=8000, help="default: %(default)s")
    serve.add_argument(
        "--conf", nargs=2, action="append", default=[], metavar=("KEY", "VALUE"), help="such as: labels liver,tumour"
    )
    serve.add_argument("--end-with-stdin", action="store_true", help="stop when standard input closes; for scripts")
    serve.set_defaults(run=_serve)

    export = _on_a_study(commands, "export", "write the confirmed labels, with a record of which slices they are")
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    export.add_argument(
        "--format", choices=("nifti", "seg-nrrd", "png", "dicom-seg", "nnunet"), default="nifti", help="default: nifti"
    )
    export.add_argument(
        "--to-pacs", nargs="?", const="", metavar="ADDRESS", help="store each SEG there too (default: the study's PACS)"
    )
    export.set_defaults(run=_export)

    _add_benchmark(commands.add_parser("benchmark", help="compare strategies on labelled data, through real servers"))
    report = commands.add_parser("report", help="write a benchmark's verdict and figures as one HTML page")
    report.add_argument("folder", type=Path, metavar="DIR", help="a benchmark's --out")
    report.add_argument("--out", type=Path, metavar="FILE", help="default: DIR/report.html")
    report.set_defaults(run=_report)
    return parser


def _on_a_study(commands: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=purpose)
    parser.add_argument("studies", metavar="STUDIES", help=STUDIES_HELP)
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="the server's state_dir, if it was given one")
    return parser


def _add_benchmark(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", nargs="?", type=Path, metavar="STUDY.toml", help="settings, which options overrule")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for the results; resumed if it has some"
    )
    parser.add_argument("--jobs", type=_between(1, 4096), metavar="N", help="runs at once (default: one a core or GPU)")
    parser.add_argument("--ray", metavar="ADDRESS", help="spread the runs over this Ray cluster")
    setting = parser.add_argument_group("settings of the study", argument_default=argparse.SUPPRESS).add_argument
    setting("--images", metavar="DIR")
    setting("--labels", metavar="DIR", help="masks, named as their images")
    setting("--classes", metavar="A,B", help="names for the masks' values 1, 2, ... (default: numbered)")
    setting("--merge-classes", action=argparse.BooleanOptionalAction, help="treat all foreground as one class")
    setting("--class-table", metavar="FILE", help="each frame's class, for DEAL (default: its folder)")
    setting("--strategies", metavar="A,B", help="default: random,entropy-umap")
    setting("--seeds", metavar="N", help="default: 4")
    setting("--recipe", metavar="NAME", help="default, paper, deal or deal-paper")
    setting("--start-size", metavar="N", help="slices before the first round (default: a batch; paper: 10%%)")
    setting("--rounds", metavar="N", help="after the start (default: 4)")
    setting("--batch-size", metavar="N", help="slices a round (default: 8)")
    setting("--evaluate-every", metavar="N", help="rounds (default: 1)")
    setting("--ceiling", action=argparse.BooleanOptionalAction, help="train on the whole pool too (default: yes)")
    setting("--split", metavar="BY", help="patient (default) or slice")
    setting("--folds", metavar="K", help="default: 1, which holds out --test-share")
    setting("--test-share", metavar="SHARE", help="default: 0.2")
    setting("--patient-pattern", metavar="REGEX", help="finds the patient in a file's name (default: one a file)")
    setting("--conf", nargs=2, action="append", metavar=("KEY", "VALUE"), help="a server setting, such as: steps 50")
    parser.set_defaults(run=_benchmark)


def _between(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return int(text)

    return number


def _demo(arguments: argparse.Namespace) -> None:
    from nextslice.demo.run import demo

    demo(rounds=arguments.rounds, port=arguments.port, stay=arguments.stay)


def _serve(arguments: argparse.Namespace) -> None:
    from nextslice.settings import Settings
    from nextslice.store.location import Place

    conf = dict(arguments.conf)
    Place.of(arguments.studies, Settings.parse(conf).state_dir)
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except OSError as error:
        raise UserError(f"Port {arguments.port} cannot be used: {os.strerror(error.errno or 0)}. Try --port.") from None
    if arguments.end_with_stdin:
        threading.Thread(target=_end_with_stdin, daemon=True).start()

    from nextslice.server.launch import serve

    serve(arguments.studies, conf, port=arguments.port)


def _export(arguments: argparse.Namespace) -> None:
    from nextslice.export.run import export_labels
    from nextslice.images.pacs import Pacs
    from nextslice.store.snapshot import Snapshot

    study = Snapshot(arguments.studies, arguments.state_dir)
    pacs = None if arguments.to_pacs is None else Pacs(arguments.to_pacs) if arguments.to_pacs else study.place.pacs
    if arguments.to_pacs is not None and pacs is None:
        raise UserError("This study is a folder, so --to-pacs needs a DICOMweb address.")
    count, problems = export_labels(study, arguments.out, arguments.format, pacs=pacs)
    print(f"Wrote the labels of {count} image(s) to {arguments.out}{f', and to {pacs.url}' if pacs else ''}.")
    if problems:
        raise UserError("\n  ".join([f"{len(problems)} could not be written:", *problems]))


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


def _end_with_stdin() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
