"""Writing every labelled volume in one format."""

from collections.abc import Iterable
from pathlib import Path

from rich.progress import track

from nextslice.annotations.snapshot import Snapshot
from nextslice.durable import replacing, write_text
from nextslice.errors import UserError
from nextslice.export.labelled import Labelled, labelled
from nextslice.export.nnunet import DataSet
from nextslice.images import nrrd, seg
from nextslice.images.formats import write_mask
from nextslice.images.pacs import Pacs, PacsError
from nextslice.images.record import record_path

SUFFIXES = {"nifti": ".nii.gz", "seg-nrrd": ".seg.nrrd", "png": ".png", "dicom-seg": ".dcm"}


def export_labels(study: Snapshot, out: Path, kind: str, *, pacs: Pacs | None = None) -> tuple[int, list[str]]:
    """Write every labelled volume. Returns how many were written, and why each of the others was not."""
    if pacs and kind != "dicom-seg":
        raise UserError("A PACS takes only --format dicom-seg.")
    if not (items := labelled(study)):
        raise UserError(f"The study in {study.paths.state} has no confirmed slice yet.")
    data_set = DataSet(out, study.labels.classes, study.dataset.channels or 1) if kind == "nnunet" else None
    claim_folder(out, outside=[study.paths.images, study.paths.state])
    problems = []
    for item in track(items, "Exporting", transient=True):
        try:
            if data_set:
                data_set.add(item)
            else:
                _write(item, out / (item.name + SUFFIXES[kind]), pacs)
        except PacsError as error:
            raise PacsError(f"{error} Nothing is lost; export again when it is back.") from error
        except UserError as error:
            problems.append(f"{item.name}: {str(error).rstrip('.')}.")
        except (ValueError, AttributeError) as error:  # highdicom's, for a series that lacks what a SEG must repeat
            problems.append(f"{item.name}: {error}")
    if data_set:
        data_set.finish()
    return len(items) - len(problems), problems


def claim_folder(out: Path, *, outside: Iterable[Path], called: str = "the study") -> None:
    """Make sure that `out` is empty, and is not where a mask would be taken for an image."""
    if any(out.resolve().is_relative_to(folder.resolve()) for folder in outside):
        raise UserError(f"{out} is inside {called}. Choose a folder elsewhere.")
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise UserError(f"{out} is not empty. Choose a new folder.")


def _write(item: Labelled, path: Path, pacs: Pacs | None) -> None:
    record, layout, dataset = item.record(with_values=path.suffix != ".dcm"), item.volume.layout, None
    if path.suffix == ".dcm":
        if layout.format != "dicom":
            raise UserError("a SEG refers to a DICOM series, and this image is not one")
        origins = {history[-1].confirmed[index] for index, history in item.known.confirmed.items()}
        newest = item.known.events[-1]
        with item.case.source.unpacked() as source:
            dataset = seg.build(
                item.mask(),
                source.paths,
                record,
                edition=f"{item.volume.key} {newest.id} {newest.time.isoformat()} {record.classes}",
                is_assisted=bool(origins & {"corrected", "accepted", "restored"}),
                part=source.part,
            )
    with replacing(path) as temporary:
        if dataset:
            dataset.save_as(temporary)
        elif path.name.endswith(".seg.nrrd"):
            segments = [nrrd.Segment(each.name, each.value, each.colour) for each in item.classes.classes]
            nrrd.write(temporary, item.classes.with_values(item.mask()), layout, segments=segments)
        else:
            write_mask(temporary, item.classes.with_values(item.mask()), layout)
        write_text(record_path(path), record.model_dump_json())
    if pacs and dataset:
        pacs.store(dataset)
