"""`nextslice export`: choosing the masks, and writing each."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from rich.progress import track

from nextslice.dataset.cases import Volume
from nextslice.errors import UserError
from nextslice.images.dicom.pacs import Pacs
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.layers import is_wholly_labelled
from nextslice.labels.masks.proposed import is_wholly_proposed
from nextslice.labels.snapshot import Snapshot
from nextslice.offline.export.folder import filling
from nextslice.offline.export.labelled import Labelled, completed, labelled
from nextslice.offline.export.writer import Format, MaskWriter

Masks = Literal["confirmed", "complete", "signed"]

CHOICES = """Choose what to write:
  --masks complete    every case: the newest prediction with people's work over it
  --masks signed      only the cases that someone has signed
  --masks confirmed   only people's exact slices, with 0 on the others; each mask's .slices.json tells them apart"""


def export_labels(
    study: Snapshot,
    out: Path,
    kind: Format,
    masks: Masks | None,
    *,
    pacs: Pacs | None = None,
    device: str = "auto",
    is_download: bool = False,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> MaskWriter:
    """Write a study's masks. Without a choice of `masks`, nothing unknown is ever written as background.

    Args:
        is_download: Whether the server asks, which keeps `out` inside the state and shows no progress.
        is_cancelled: Is asked before each case.
    """
    labels = study.labels.now()
    rough = sum(len(labels.index.of(key).rough) for key in study.dataset.by_key)
    if masks is None and rough:
        raise UserError(
            f"{rough} slice(s) have only a rough label, which is not exported as confirmed. Check them in their cases, "
            f"or choose. Nothing was written. {CHOICES}"
        )
    if masks == "complete":
        items = _completed(study, labels, device)
    elif not (items := labelled(study, labels, only_signed=masks == "signed")):
        what = "signed case" if masks == "signed" else "exact label" if rough else "confirmed slice"
        raise UserError(f"The study in {study.paths.state} has no {what} yet.")
    if (
        masks is None
        and kind not in ("nnunet", "coco")
        and (sparse := [item for item in items if item.unknown_classes])
    ):
        raise UserError(
            f"{len(sparse)} of the {len(items)} labelled image(s), such as {sparse[0].name}, are labelled only in "
            f"part, and {kind} would show the rest as background. Nothing was written. {CHOICES}"
        )
    with filling(out, outside=() if is_download else (study.paths.images, study.paths.state)) as folder:
        writer = MaskWriter(folder, out, kind, masks or "confirmed", labels.classes, study.dataset.channels or 1, pacs)
        for item in items if is_download else track(items, "Exporting", transient=True):
            if is_cancelled():
                raise UserError("The export was cancelled.")
            writer.add(item)
        writer.finish()
    return writer


def _needs_model(labels: LabelView, volume: Volume) -> bool:
    return not (is_wholly_labelled(labels, volume) or is_wholly_proposed(labels, volume))


def _completed(study: Snapshot, labels: LabelView, device: str) -> list[Labelled]:
    from nextslice.model.networks.devices import choose_device
    from nextslice.offline.export.model import masks_of, newest_model, under_newest_round

    if not study.dataset.cases:
        raise UserError(f"The study in {study.paths.state} has no images.")
    labels = under_newest_round(study, labels)
    if not any(_needs_model(labels, case.volume) for case in study.dataset.cases):
        return completed(study, labels, lambda case: None)
    predict = masks_of(newest_model(study, choose_device(device)), labels.classes, study)
    return completed(study, labels, lambda case: predict(case.read(), case.volume.axis))
