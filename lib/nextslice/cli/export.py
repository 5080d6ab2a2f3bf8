"""The commands that take labels, a model, predictions or results out of a study. They need no server."""

import math
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from nextslice.cli.options import EmptyFolder, StateDir, Studies, fail_on
from nextslice.errors import UserError

if TYPE_CHECKING:
    from nextslice.labels.snapshot import Snapshot

commands = typer.Typer()

LISTED = 10

Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N, or auto for a GPU if any.")]
Unsigned = Annotated[
    bool, typer.Option("--unsigned", help="Also score on test cases that are wholly labelled, but not signed.")
]


class ExportCommand(TyperCommand):
    """Reads `--to-pacs` without an address as an empty address. Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [
            "--to-pacs=" if word == "--to-pacs" and following.startswith("-") else word
            for word, following in zip_longest(args, args[1:], fillvalue="-")
        ]
        return super().parse_args(ctx, words)


@commands.command(cls=ExportCommand)
def export(
    studies: Studies,
    out: EmptyFolder,
    masks: Annotated[
        Literal["confirmed", "complete", "signed"] | None,
        typer.Option(help="People's slices alone; the prediction with their work over it; or signed cases alone."),
    ] = None,
    format: Annotated[
        Literal["nifti", "seg-nrrd", "png", "dicom-seg", "rtstruct", "nnunet", "coco", "bundle"],
        typer.Option(help="What to write."),
    ] = "nifti",
    to_pacs: Annotated[
        str | None, typer.Option(metavar="[ADDRESS]", help="Store each file there too (default: the study's PACS).")
    ] = None,
    state_dir: StateDir = None,
    device: Device = "auto",
) -> None:
    """Write the masks with their volumes, or the model as a MONAI bundle."""
    from nextslice.images.dicom.pacs import Pacs
    from nextslice.labels.snapshot import Snapshot
    from nextslice.offline.export.run import export_labels

    study = Snapshot(studies, state_dir)
    if format == "bundle":
        if masks or to_pacs is not None:
            raise UserError("A bundle holds the model and no masks, so it takes neither --masks nor --to-pacs.")
        _export_bundle(study, out)
        return
    pacs = None
    if to_pacs is not None:
        pacs = Pacs(to_pacs) if to_pacs else study.paths.pacs
        if pacs is None:
            raise UserError("This study is a folder, so --to-pacs needs a DICOMweb address.")
    written = export_labels(study, out, format, masks, pacs=pacs, device=_checked(device))
    print(f"Wrote the labels of {written.count} image(s) to {out}{f', and to {pacs.url}' if pacs else ''}.")
    print(written.holds, *written.notes, sep="\n")
    fail_on(written.problems, "could not be written")


def _checked(device: str) -> str:
    from nextslice.dataset.settings import Settings, validated

    return validated(Settings, {"device": device}, source="The option").device


def _export_bundle(study: "Snapshot", out: Path) -> None:
    from nextslice.model.networks.devices import choose_device
    from nextslice.offline.evaluation.report import model_card
    from nextslice.offline.export.bundle import write_bundle
    from nextslice.offline.export.folder import filling
    from nextslice.offline.export.model import newest_model

    model = newest_model(study, choose_device("cpu"))
    with filling(out, outside=[study.paths.images, study.paths.state]) as folder:
        write_bundle(model, model_card(study, model), folder)
    print(f"Wrote the newest model to {out}. {out / 'docs' / 'README.md'} says how to run it.")


@commands.command()
def predict(
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder, or one file.")],
    out: EmptyFolder,
    model: Annotated[
        str | None, typer.Option(metavar="FROM", help="A study, a bundle or a checkpoint (default: IMAGES' own study).")
    ] = None,
    state_dir: StateDir = None,
    plane: Annotated[
        Literal["axial", "coronal", "sagittal"] | None, typer.Option(help="Default: as the model was trained.")
    ] = None,
    device: Device = "auto",
    format: Annotated[
        Literal["nifti", "seg-nrrd", "png", "dicom-seg", "rtstruct", "nnunet", "coco"] | None,
        typer.Option(help="Default: each image's own."),
    ] = None,
) -> None:
    """Segment a folder of images, with no server."""
    from nextslice.model.networks.devices import choose_device
    from nextslice.offline.export.model import find_model
    from nextslice.offline.export.predict import predict_folder

    chosen_device = choose_device(_checked(device))
    try:
        found, study = find_model(model or str(images), state_dir, chosen_device)
    except UserError as error:
        raise UserError(f"{error}{'' if model else ' Another model can be named with --model.'}") from error
    written, remarks = predict_folder(found, study, images, out, kind=format, plane=plane)
    print(f"Wrote {written.count} mask(s) to {out}, in which {written.values}.")
    print(written.holds)
    if remarks.changes:
        _print_some(
            f"{len(remarks.changes)} image(s) were put right for the model; README.txt lists them", remarks.changes
        )
    if found.card.experience is None:
        print("This model does not know what its study's scans look like, so it warns of none. A new round mends that.")
    elif remarks.warnings:
        _print_some(
            f"{len(remarks.warnings)} of {written.count} mask(s) have a warning in volumes.csv", remarks.warnings
        )
    else:
        print("No mask has a warning. Look first at the masks with the most doubt in volumes.csv.")
    if study and study.paths.images == images.resolve():
        print("`nextslice export --masks complete` writes them with the corrections.")
    fail_on(written.problems, "could not be segmented")


@commands.command()
def evaluate(
    studies: Studies,
    out: EmptyFolder,
    masks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Score these masks in place of the study's model.")
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="DISTANCE", help="Of the surface Dice, in the images' unit (default: two pixels)."),
    ] = None,
    unsigned: Unsigned = False,
    state_dir: StateDir = None,
    device: Device = "auto",
) -> None:
    """Score the study's model, or any masks, against its signed test cases."""
    from nextslice.labels.snapshot import Snapshot
    from nextslice.offline.evaluation.run import write_evaluation

    if tolerance is not None and not 0 < tolerance < math.inf:
        raise UserError(f"--tolerance {tolerance:g}: it should be a distance above 0.")
    study = Snapshot(studies, state_dir)
    summary, problems = write_evaluation(
        study, out, masks=masks, tolerance=tolerance, unsigned=unsigned, device=_checked(device)
    )
    print(summary, f"Each case's scores are in {out / 'cases.csv'}.", sep="\n")
    fail_on(problems, "test case(s) could not be scored")


@commands.command()
def report(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A study's images or address, or a benchmark's --out.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: NAME-report.html here; for a benchmark, DIR/report.html."),
    ] = None,
    unsigned: Unsigned = False,
    state_dir: StateDir = None,
    device: Device = "auto",
) -> None:
    """Write one HTML page on a study, with its test results and a methods paragraph; or on a benchmark."""
    if Path(folder, "study.json").is_file() and state_dir is None:
        from nextslice.benchmark.report import write_report

        page = out or Path(folder, "report.html")
        print(write_report(Path(folder), page), f"The report is in {page}", sep="\n")
        return

    from nextslice.durable import write_text
    from nextslice.labels.snapshot import Snapshot
    from nextslice.offline.evaluation.report import study_report

    try:
        study = Snapshot(folder, state_dir)
    except UserError as error:
        raise UserError(f"{error} Nor is {folder} a benchmark's --out: it has no study.json.") from error
    page = out or Path(f"{study.paths.name}-report.html")
    if page.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {page}: name a file that ends in .html.")
    made = study_report(study, device=_checked(device), unsigned=unsigned)
    write_text(page, made.html)
    print(made.headline, f"The report is in {page}", sep="\n")


def _print_some(heading: str, remarks: dict[str, str]) -> None:
    lines = [f"  {name}: {remark}" for name, remark in remarks.items()]
    more = [f"  and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
    print(f"{heading}:", *lines[:LISTED], *more, sep="\n")
