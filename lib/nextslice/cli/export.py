"""The commands that take labels, a model or predictions out of a study. They need no server."""

from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from nextslice.cli.options import EmptyFolder, StateDir, Studies, fail_on
from nextslice.errors import UserError

if TYPE_CHECKING:
    from nextslice.annotations.snapshot import Snapshot

commands = typer.Typer()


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
    format: Annotated[
        Literal["nifti", "seg-nrrd", "png", "dicom-seg", "nnunet", "bundle"], typer.Option(help="What to write.")
    ] = "nifti",
    to_pacs: Annotated[
        str | None, typer.Option(metavar="[ADDRESS]", help="Store each SEG there too (default: the study's PACS).")
    ] = None,
    state_dir: StateDir = None,
) -> None:
    """Write the confirmed labels, or the model as a MONAI bundle."""
    from nextslice.annotations.snapshot import Snapshot

    study = Snapshot(studies, state_dir)
    if format == "bundle" and to_pacs is None:
        _export_bundle(study, out)
    else:
        _export_labels(study, out, format, to_pacs)


def _export_labels(study: "Snapshot", out: Path, format: str, to_pacs: str | None) -> None:
    from nextslice.export.run import export_labels
    from nextslice.images.pacs import Pacs

    pacs = None
    if to_pacs is not None:
        pacs = Pacs(to_pacs) if to_pacs else study.paths.pacs
        if pacs is None:
            raise UserError("This study is a folder, so --to-pacs needs a DICOMweb address.")
    count, problems = export_labels(study, out, format, pacs=pacs)
    print(f"Wrote the labels of {count} image(s) to {out}{f', and to {pacs.url}' if pacs else ''}.")
    fail_on(problems, "could not be written")


def _export_bundle(study: "Snapshot", out: Path) -> None:
    from nextslice.export.bundle import write_bundle
    from nextslice.export.model import newest_model
    from nextslice.export.run import claim_folder
    from nextslice.networks.devices import choose_device

    model = newest_model(study, choose_device("cpu"))
    claim_folder(out, outside=[study.paths.images, study.paths.state])
    write_bundle(model, out)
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
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N, or auto for a GPU if any.")] = "auto",
) -> None:
    """Segment a folder of images, with no server."""
    from nextslice.export.model import find_model
    from nextslice.export.predict import predict_folder
    from nextslice.networks.devices import choose_device
    from nextslice.settings import Settings, validated

    chosen_device = choose_device(validated(Settings, {"device": device}, source="The option").device)
    try:
        found = find_model(model or str(images), state_dir, chosen_device)
    except UserError as error:
        raise UserError(f"{error}{'' if model else ' Another model can be named with --model.'}") from error
    count, problems = predict_folder(found, images, out, plane=plane)
    values = ", ".join(dict.fromkeys(f"{each.value} is {each.name}" for each in found.card.classes))
    print(f"Wrote {count} mask(s) to {out}, in which {values}.")
    fail_on(problems, "could not be segmented")
