"""The commands that take labels, a model or predictions out of a study. They need no server."""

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

Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N, or auto for a GPU if any.")]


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
        Literal["nifti", "seg-nrrd", "png", "dicom-seg", "rtstruct", "nnunet", "bundle"],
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
    from nextslice.offline.export.bundle import write_bundle
    from nextslice.offline.export.folder import filling
    from nextslice.offline.export.model import newest_model

    model = newest_model(study, choose_device("cpu"))
    with filling(out, outside=[study.paths.images, study.paths.state]) as folder:
        write_bundle(model, folder)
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
        Literal["nifti", "seg-nrrd", "png", "dicom-seg", "rtstruct", "nnunet"] | None,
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
    written = predict_folder(found, study, images, out, kind=format, plane=plane)
    print(f"Wrote {written.count} mask(s) to {out}, in which {written.values}.")
    print(written.holds)
    if study and study.paths.images == images.resolve():
        print("`nextslice export --masks complete` writes them with the corrections.")
    fail_on(written.problems, "could not be segmented")
