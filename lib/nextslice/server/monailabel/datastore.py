"""MONAI Label's `Datastore`, on top of the study. An image id is a volume's or a request's."""

from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from monailabel.interfaces.datastore import Datastore

from nextslice.dataset.cases import Case
from nextslice.errors import ConflictError, NotFoundError, UserError
from nextslice.images.formats.files import OWN_MASK_SUFFIX
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.uploads.volumes import SubmitResult
from nextslice.server.params import SubmitParams
from nextslice.server.replies import Counts, ImageInfo, Json, Labelled, Listing, StoredFile, StoredImage
from nextslice.server.transfer import image_bytes, image_suffix, mask_file, taken
from nextslice.study import Study
from nextslice.study.saved import Saved, slices_in_words

FINAL, DRAFT = "final", "draft"


class StudyDatastore(Datastore):
    """It adds and removes nothing: images are the studies folder's, and a stored label is never changed."""

    def __init__(self, study: Study) -> None:
        self._study = study

    def counts(self) -> Counts:
        dataset = self._study.images.dataset
        completed = sum(
            len(slices) for key, slices in self._study.labels.confirmed_slices().items() if key in dataset.by_key
        )
        return Counts(total=dataset.total_slices, completed=completed, label_tags={FINAL: completed})

    def listing(self) -> Listing:
        objects = {}
        for case in self._study.images.dataset.cases:
            label = StoredFile(ext=OWN_MASK_SUFFIX[case.volume.layout.format], info={})
            image = StoredFile(ext=image_suffix(case), info=self.image_info(case))
            objects[case.name] = StoredImage(image=image, labels={FINAL: label} if self._confirmed(case) else {})
        return Listing(name=self.name(), description=self.description(), objects=objects)

    def labelled(self) -> list[Labelled]:
        cases = self._study.images.dataset.cases
        return [Labelled(image=c.name, label=c.name, slices=slices) for c in cases if (slices := self._confirmed(c))]

    def image_info(self, case: Case) -> ImageInfo:
        volume = case.volume
        return ImageInfo(
            name=case.name if case.source.is_dicom else case.source.paths[0].name,
            shape=volume.layout.grid.shape,
            channels=volume.channels,
            axis=volume.axis,
            total_slices=volume.slices,
            confirmed_slices=len(self._confirmed(case)),
        )

    def find_label(self, label_id: str, tag: str) -> ImageRef:
        ref = self._study.images.find(label_id)
        if tag != FINAL:
            raise NotFoundError(f"There are no labels with the tag {tag!r}. The one tag is {FINAL}.")
        return ref

    def label_file(self, ref: ImageRef, version: int | None = None, *, user: str | None = None) -> Path:
        """Write the confirmed slices, or one version, to a new file, which the caller deletes."""
        shown = self._study.masks.label(ref, version, person=user)
        return mask_file(self._study.folder, shown.classes.with_values(shown.mask), ref.volume.layout)

    def submit(
        self, image_id: str, path: Path, tag: str, params: str | Json, *, shown_as: str, user: str | None
    ) -> Saved:
        """Like `save_label`, with the reply that says what the upload came to."""
        ref = self._study.images.find(image_id)
        try:
            if tag not in (FINAL, DRAFT, ""):
                raise UserError(f"its tag is {tag!r}, and only a person's {FINAL} labels and {DRAFT}s are kept here")
            parsed = SubmitParams.parse(params)
            options = replace(parsed.options(user), slices=(), signs=False) if tag == DRAFT else parsed.options(user)
            result = self._study.labels.submit(ref, path, parsed.sender(user), options, names=parsed.names)
        except UserError as error:
            cause = str(error).removesuffix(".")
            raise type(error)(f"{shown_as} cannot be a label of {ref.name}: {cause}. Nothing was saved.") from error
        saved = self._study.labels.saved(result.event, ref)
        if query := _query(result, saved, is_viewer=options.is_viewer):
            raise ConflictError(query)
        return saved

    # MONAI Label's own interface

    def name(self) -> str:
        return self._study.name

    def description(self) -> str:
        return "Images with labels that are confirmed slice by slice"

    def status(self) -> Json:
        return self.counts().model_dump()

    def json(self) -> Json:
        return self.listing().model_dump()

    def datalist(self) -> list[Json]:
        return [each.model_dump() for each in self.labelled()]

    def list_images(self) -> list[str]:
        return [case.name for case in self._study.images.dataset.cases]

    def get_labeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return [each.image for each in self.labelled()]

    def get_unlabeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return [case.name for case in self._study.images.dataset.cases if not self._confirmed(case)]

    def refresh(self) -> None:
        self._study.images.rescan()

    def get_image_uri(self, image_id: str) -> str:
        return str(self._study.images.find(image_id).on_disk().source.paths[0])

    def get_image(self, image_id: str, params: object = None) -> bytes:
        return image_bytes(self._study.images.find(image_id).on_disk(), self._study.folder)

    def get_image_info(self, image_id: str) -> Json:
        return self.image_info(self._study.images.find(image_id).on_disk()).model_dump()

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        case = self._study.images.find(image_id).on_disk()
        return {FINAL: case.name} if self._confirmed(case) else {}

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return self.get_labels_by_image_id(image_id).get(tag, "")

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        return str(self.label_file(self.find_label(label_id, label_tag)))

    def get_label(self, label_id: str, label_tag: str, params: object = None) -> bytes:
        return taken(self.label_file(self.find_label(label_id, label_tag)))

    def get_label_info(self, label_id: str, label_tag: str) -> Json:
        return self._study.labels.info(self.find_label(label_id, label_tag)).model_dump(mode="json")

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: Json) -> str:
        path = Path(label_filename)
        return self.submit(image_id, path, label_tag, label_info, shown_as=path.name, user=None).label

    def _refuse(self, *arguments: object) -> NoReturn:
        raise UserError("Images are added and removed in the studies folder, and stored labels are never changed.")

    add_image = remove_image = remove_label = update_image_info = update_label_info = _refuse
    set_name = set_description = get_dataset_archive = _refuse

    def _confirmed(self, case: Case) -> list[int]:
        return sorted(self._study.labels.of(case.volume.key).confirmed)


def _query(result: SubmitResult, saved: Saved, *, is_viewer: bool) -> str | None:
    """What the annotator must be told before their upload counts. Slicer shows a reply only if it is an error."""
    if result.unsigned:
        kept = f" Your changes to {slices_in_words(saved.drafts)} are kept as drafts." if saved.drafts else ""
        return f"{saved.label} was not signed, as {result.unsigned}.{kept}"
    if result.missed:
        return (
            f"The request is for {slices_in_words(result.missed)} of {saved.label}, which came back untouched, "
            f"while you drew on {slices_in_words(saved.drafts)}. That drawing is kept as a draft. "
            "Label what was requested and submit again; if it is right as it is, just submit again."
        )
    if result.unseen:
        return (
            f"The request is for {slices_in_words(result.unseen)} of {saved.label}, which came back blank, and its "
            "mask was never loaded. Press Run to see the prediction and the frame round the slice. "
            "If there is really nothing to label there, just submit again."
        )
    if saved.conflicts and is_viewer:
        return (
            f"{saved.conflicts[0].author} has labelled {slices_in_words(saved.flagged)} of {saved.label}, and you have "
            "not been shown that. Theirs stands, and yours is kept too. Compare the two and choose on the dashboard, "
            f"under Conflicts; or press Run to load theirs, and correct it. {saved.message.partition('.')[0]}."
        )
    return None
