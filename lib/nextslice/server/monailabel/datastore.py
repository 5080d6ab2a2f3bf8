"""MONAI Label's `Datastore`, on top of our store. An image id is a volume's or a request's."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from monailabel.interfaces.datastore import Datastore

from nextslice.annotations.events import Version
from nextslice.annotations.service import SubmitResult
from nextslice.annotations.store import ImageRef
from nextslice.dataset.cases import Case
from nextslice.errors import ConflictError, NotFoundError, UserError
from nextslice.images.formats import OWN_MASK_SUFFIX
from nextslice.server.params import SubmitParams
from nextslice.server.transfer import image_bytes, image_suffix, mask_file, taken
from nextslice.study.study import Study

FINAL = "final"
Json = dict[str, Any]


class StudyDatastore(Datastore):
    def __init__(self, study: Study) -> None:
        self._study = study
        self._store = study.store

    def name(self) -> str:
        return self._store.name

    def description(self) -> str:
        return "Images with labels that are confirmed slice by slice"

    def status(self) -> Json:
        """Counted in slices, which the viewers' progress bars then show."""
        dataset = self._store.dataset
        volumes = self._store.labels.label_index.volumes.items()
        completed = sum(len(labels.confirmed) for key, labels in volumes if key in dataset.by_key)
        return {"total": dataset.total_slices, "completed": completed, "label_tags": {FINAL: completed}}

    def json(self) -> Json:
        objects = {
            case.name: {
                "image": {"ext": image_suffix(case), "info": self._image_info(case)},
                "labels": {FINAL: {"ext": OWN_MASK_SUFFIX[case.volume.layout.format], "info": {}}}
                if self._is_labelled(case)
                else {},
            }
            for case in self._store.dataset.cases
        }
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def datalist(self) -> list[Json]:
        """Ids rather than paths: a label means nothing without its list of confirmed slices."""
        return [
            {"image": name, "label": name, "slices": self.get_label_info(name, FINAL)["confirmed"]}
            for name in self.get_labeled_images()
        ]

    def list_images(self) -> list[str]:
        return [case.name for case in self._store.dataset.cases]

    def get_labeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return [case.name for case in self._store.dataset.cases if self._is_labelled(case)]

    def get_unlabeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return [case.name for case in self._store.dataset.cases if not self._is_labelled(case)]

    def refresh(self) -> None:
        self._store.scan()

    def get_image_uri(self, image_id: str) -> str:
        return str(self._store.find(image_id).on_disk().source.paths[0])

    def get_image(self, image_id: str, params: object = None) -> bytes:
        return image_bytes(self._store.find(image_id).on_disk(), self._store.folder)

    def get_image_info(self, image_id: str) -> Json:
        return self._image_info(self._store.find(image_id).on_disk())

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        case = self._store.find(image_id).on_disk()
        return {FINAL: case.name} if self._is_labelled(case) else {}

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return self.get_labels_by_image_id(image_id).get(tag, "")

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        """A new file with the confirmed slices, which the caller deletes."""
        volume = self._labelled(label_id, label_tag).volume
        if not self._store.labels.label_index.of(volume.key).confirmed:
            raise NotFoundError(f"{label_id} has no confirmed slice yet.")
        return str(mask_file(self._store.folder, self._study.annotations.final(volume), volume.layout))

    def get_label(self, label_id: str, label_tag: str, params: object = None) -> bytes:
        return taken(Path(self.get_label_uri(label_id, label_tag)))

    def get_version(self, label_id: str, number: int) -> bytes:
        """One upload, whole."""
        volume, labels = self._store.find(label_id).volume, self._store.labels
        mask = labels.whole(labels.label_index.of(volume.key).version(number))
        return taken(mask_file(self._store.folder, mask, volume.layout))

    def restore(self, label_id: str, number: int, params: Json | None, *, user: str | None) -> Json:
        ref, parsed = self._store.find(label_id), SubmitParams.parse(params)
        version = self._study.restore(ref, number, slices=parsed.slices, author=parsed.author(user))
        return _reply(label_id, ref, version)

    def skip(self, image_id: str, index: int, params: Json | None, *, user: str | None) -> Json:
        ref, author = self._store.find(image_id), SubmitParams.parse(params).author(user)
        return _reply(image_id, ref, self._study.skip(ref, index, author=author))

    def resolve_draft(
        self, image_id: str, index: int, number: int, params: Json | None, *, accept: bool, user: str | None
    ) -> Json:
        ref, author = self._store.find(image_id), SubmitParams.parse(params).author(user)
        return _reply(image_id, ref, self._study.resolve_draft(ref, index, number, accept=accept, author=author))

    def get_label_info(self, label_id: str, label_tag: str) -> Json:
        volume = self._labelled(label_id, label_tag).volume
        labels = self._store.labels.label_index.of(volume.key)
        shown = {"id", "time", "author", "request", "answered", "confirmed", "drafts", "flagged", "restored_from"}
        shown |= {"skipped", "discarded"}
        return {
            "axis": volume.axis,
            "classes": self._study.classes,
            "side": labels.side,
            "confirmed": sorted(labels.confirmed),
            "drafts": sorted(labels.drafts),
            "flagged": sorted(labels.flagged),
            "skipped": sorted(labels.skipped),
            "versions": [
                version.model_dump(mode="json", include=shown)
                | {"file": str(self._store.labels.files.mask_path(version))}
                for version in labels.versions
            ],
        }

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: Json) -> str:
        path = Path(label_filename)
        return str(self.submit(image_id, path, label_tag, label_info, shown_as=path.name, user=None)["label"])

    def submit(
        self, image_id: str, path: Path, tag: str, params: str | Json, *, shown_as: str, user: str | None
    ) -> Json:
        """`save_label`, with the reply that says what the upload came to."""
        ref = self._store.find(image_id)
        try:
            if tag not in (FINAL, ""):
                raise UserError(f"its tag is {tag!r}, and only a person's final labels are kept here")
            parsed = SubmitParams.parse(params)
            author = parsed.author(user)
            result = self._study.submit(ref, path, names=parsed.names, slices=parsed.slices, author=author)
        except UserError as error:
            raise type(error)(f"{shown_as} cannot be a label of {ref.name}: {error}. Nothing was saved.") from error
        if result.missed:
            raise ConflictError(_wrong_slice(result))
        return _reply(image_id, ref, result.version)

    def _refuse(self, *arguments: object) -> NoReturn:
        raise UserError("Images are added and removed in the studies folder, and stored labels are never changed.")

    add_image = remove_image = remove_label = update_image_info = update_label_info = _refuse
    set_name = set_description = get_dataset_archive = _refuse

    def _labelled(self, label_id: str, tag: str) -> ImageRef:
        ref = self._store.find(label_id)
        if tag != FINAL:
            raise NotFoundError(f"There are no labels with the tag {tag!r}. The one tag is {FINAL}.")
        return ref

    def _is_labelled(self, case: Case) -> bool:
        return bool(self._store.labels.label_index.of(case.volume.key).confirmed)

    def _image_info(self, case: Case) -> Json:
        volume = case.volume
        return {
            "name": case.name if case.source.is_dicom else case.source.paths[0].name,
            "shape": volume.layout.grid.shape,
            "channels": volume.channels,
            "axis": volume.axis,
            "total_slices": volume.slices,
            "confirmed_slices": len(self._store.labels.label_index.of(volume.key).confirmed),
        }


def slices_in_words(indices: Iterable[int]) -> str:
    numbers = [str(index) for index in indices]
    return f"slice{'s' * (len(numbers) != 1)} {', '.join(numbers[:12])}{', ...' * (len(numbers) > 12)}"


def _wrong_slice(result: SubmitResult) -> str:
    version = result.version
    return (
        f"The request is for {slices_in_words(result.missed)} of {version.name}, which came back untouched, "
        f"while you drew on {slices_in_words(version.drafts)}. That drawing is kept as a draft. "
        "Label what was requested and submit again; if it is right as it is, just submit again."
    )


def _reply(image_id: str, ref: ImageRef, version: Version) -> Json:
    return {
        "image": image_id,
        "label": ref.name,
        "version": version.id,
        "confirmed_slices": len(version.confirmed),
        "draft_slices": len(version.drafts),
        "confirmed": sorted(version.confirmed),
        "drafts": version.drafts,
        "flagged": version.flagged,
        "message": _summary(version, ref),
    }


def _summary(version: Version, ref: ImageRef) -> str:
    if version.skipped:
        return f"Skipped {slices_in_words(version.skipped)} for good."
    if version.discarded:
        return f"Discarded the draft on {slices_in_words(version.discarded)}."
    parts = [f"Confirmed {slices_in_words(version.confirmed) if version.confirmed else 'no slice'}."]
    if version.drafts:
        parts.append(f"Kept as drafts, and not trained on: {slices_in_words(version.drafts)}.")
    if version.flagged:
        parts.append(
            f"Kept and flagged, as someone else answered after your lease: {slices_in_words(version.flagged)}."
        )
    if ref.case is None:
        parts.append("The image has changed or gone; the label stays with the voxels that you saw.")
    return " ".join(parts)
