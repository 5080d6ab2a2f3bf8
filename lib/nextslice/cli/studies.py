"""The commands that work on a study's state, whether or not its server is running."""

import argparse
import getpass
import secrets
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from nextslice.cli.options import STUDIES_HELP, Commands
from nextslice.errors import UserError
from nextslice.storage.accounts import Accounts

if TYPE_CHECKING:
    from nextslice.annotations.snapshot import Snapshot


def add_commands(commands: Commands) -> None:
    export = _on_a_study(commands, "export", "write the confirmed labels, or the model as a MONAI bundle")
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    export.add_argument(
        "--format",
        choices=("nifti", "seg-nrrd", "png", "dicom-seg", "nnunet", "bundle"),
        default="nifti",
        help="default: nifti",
    )
    export.add_argument(
        "--to-pacs", nargs="?", const="", metavar="ADDRESS", help="store each SEG there too (default: the study's PACS)"
    )
    export.set_defaults(run=_export)

    predict = commands.add_parser("predict", help="segment a folder of images, with no server")
    predict.add_argument("images", type=Path, metavar="IMAGES", help="a folder, or one file")
    predict.add_argument(
        "--model", metavar="FROM", help="a study, a bundle or a checkpoint (default: IMAGES' own study)"
    )
    predict.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    predict.add_argument("--state-dir", type=Path, metavar="DIR", help="the study's state_dir, if it was given one")
    predict.add_argument("--plane", choices=("axial", "coronal", "sagittal"), help="default: as the model was trained")
    predict.add_argument("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    predict.set_defaults(run=_predict)

    check = _on_a_study(commands, "check", "verify every stored label, and the database against them")
    check.add_argument("--rebuild", action="store_true", help="first make the database anew from the label files")
    check.set_defaults(run=_check)

    backup = _on_a_study(commands, "backup", "copy a study's state, also while its server runs")
    backup.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder, or an earlier backup")
    backup.set_defaults(run=_backup)

    actions = commands.add_parser("account", help="say who may log in").add_subparsers(required=True, metavar="ACTION")
    add = _on_a_study(actions, "add", "create an account, or give it a new password")
    add.add_argument("--ask", action="store_true", help="read the password, rather than make one up and print it")
    for parser, run in ((add, _add_account), (_on_a_study(actions, "remove", "its labels stay"), _remove_account)):
        parser.add_argument("name", metavar="NAME")
        parser.set_defaults(run=run)
    _on_a_study(actions, "list", "print the accounts' names").set_defaults(run=_list_accounts)


def _on_a_study(commands: Commands, name: str, purpose: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=purpose)
    parser.add_argument("studies", metavar="STUDIES", help=STUDIES_HELP)
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="the server's state_dir, if it was given one")
    return parser


def _export(arguments: argparse.Namespace) -> None:
    from nextslice.annotations.snapshot import Snapshot
    from nextslice.export.run import export_labels
    from nextslice.images.pacs import Pacs

    study = Snapshot(arguments.studies, arguments.state_dir)
    if arguments.format == "bundle" and arguments.to_pacs is None:
        return _export_bundle(study, arguments.out)
    pacs = None if arguments.to_pacs is None else Pacs(arguments.to_pacs) if arguments.to_pacs else study.paths.pacs
    if arguments.to_pacs is not None and pacs is None:
        raise UserError("This study is a folder, so --to-pacs needs a DICOMweb address.")
    count, problems = export_labels(study, arguments.out, arguments.format, pacs=pacs)
    print(f"Wrote the labels of {count} image(s) to {arguments.out}{f', and to {pacs.url}' if pacs else ''}.")
    if problems:
        raise UserError("\n  ".join([f"{len(problems)} could not be written:", *problems]))
    return None


def _export_bundle(study: "Snapshot", out: Path) -> None:
    from nextslice.export.bundle import write_bundle
    from nextslice.export.model import newest_model
    from nextslice.export.run import claim_folder
    from nextslice.networks.devices import choose_device

    model = newest_model(study, choose_device("cpu"))
    claim_folder(out, outside=[study.paths.images, study.paths.state])
    write_bundle(model, out)
    print(f"Wrote the newest model to {out}. {out / 'docs' / 'README.md'} says how to run it.")


def _predict(arguments: argparse.Namespace) -> None:
    from nextslice.export.model import find_model
    from nextslice.export.predict import predict_folder
    from nextslice.networks.devices import choose_device
    from nextslice.settings import Settings, validated

    device = choose_device(validated(Settings, {"device": arguments.device}, source="The option").device)
    try:
        model = find_model(arguments.model or str(arguments.images), arguments.state_dir, device)
    except UserError as error:
        raise UserError(f"{error}{'' if arguments.model else ' Another model can be named with --model.'}") from error
    count, problems = predict_folder(model, arguments.images, arguments.out, plane=arguments.plane)
    values = ", ".join(f"{value} is {name}" for value, name in enumerate(model.card.classes, 1))
    print(f"Wrote {count} mask(s) to {arguments.out}, in which {values}.")
    if problems:
        raise UserError("\n  ".join([f"{len(problems)} could not be segmented:", *problems]))


def _check(arguments: argparse.Namespace) -> None:
    from nextslice.maintenance.check import check
    from nextslice.maintenance.rebuild import rebuild

    state = _state(arguments)
    if arguments.rebuild:
        kept = rebuild(state)
        print("The database is rebuilt." + (f" The old one is in {kept}." if kept else ""))
    findings = check(state)
    print(f"{findings.versions} label version(s) in {state} are whole.")
    if findings.problems:
        raise UserError("\n  ".join([f"{len(findings.problems)} problem(s):", *findings.problems]))


def _backup(arguments: argparse.Namespace) -> None:
    from nextslice.maintenance.backup import back_up

    count = back_up(_state(arguments), arguments.out)
    print(f"{arguments.out} is up to date, with {count} new label version(s). It works as a state_dir.")


def _add_account(arguments: argparse.Namespace) -> None:
    state, password = _state(arguments), secrets.token_urlsafe(12)
    if arguments.ask:
        password = getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    Accounts(state).set(arguments.name, password)
    print(f"{arguments.name} can log in to the study in {state}" + ("." if arguments.ask else f", with: {password}"))


def _remove_account(arguments: argparse.Namespace) -> None:
    Accounts(_state(arguments)).remove(arguments.name)
    print(f"{arguments.name} can no longer log in.")


def _list_accounts(arguments: argparse.Namespace) -> None:
    print("\n".join(sorted(Accounts(_state(arguments)).all())) or "There are no accounts.")


def _state(arguments: argparse.Namespace) -> Path:
    from nextslice.storage.formats import refuse_newer
    from nextslice.storage.paths import StudyPaths

    state = StudyPaths.of(arguments.studies, arguments.state_dir).state
    refuse_newer(state)
    return state
