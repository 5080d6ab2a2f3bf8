"""Answers on their way in, and what is known of each slice. When a method returns, its answer is on disk."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nextslice.errors import UserError
from nextslice.images.masks.reading import read_mask
from nextslice.labels.deciding import Annotation
from nextslice.labels.events import Event
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import VolumeLabels
from nextslice.labels.service import AnnotationService, Sender
from nextslice.labels.store import Store
from nextslice.labels.uploads.volumes import Slices, SubmitResult, UploadOptions, Uploads, listed_slices
from nextslice.rounds.scheduler import Scheduler
from nextslice.study import history
from nextslice.study.saved import Saved, saved


class StudyLabels:
    """Each change that completes a batch starts a round."""

    def __init__(self, store: Store, service: AnnotationService, scheduler: Scheduler) -> None:
        self._labels = store.labels
        self._leaser = store.assignments
        self._service = service
        self._scheduler = scheduler
        self._uploads = Uploads(store, service)

    @property
    def version(self) -> int:
        """The number of the newest label event."""
        return self._labels.index.latest

    def of(self, key: str) -> VolumeLabels:
        """Return which of a volume's slices are confirmed, drafts, in conflict or skipped."""
        return self._labels.index.of(key)

    def confirmed_slices(self) -> dict[str, list[int]]:
        return {key: sorted(known.confirmed) for key, known in self._labels.index.volumes.items()}

    def info(self, ref: ImageRef) -> history.LabelInfo:
        return history.label_info(self._labels, ref)

    def slice_versions(self, ref: ImageRef, index: int) -> history.SliceVersions:
        ref.check_slice(index)
        return history.slice_versions(self._labels, ref, index)

    def submit(
        self, ref: ImageRef, path: Path, sender: Sender, options: UploadOptions, *, names: Sequence[str] | None = None
    ) -> SubmitResult:
        """Check a whole volume's mask file and keep it. `names` says what its values 1, 2, ... mean."""
        classes = self._labels.classes
        drawing = read_mask(path, ref.volume.layout, classes.legend, names)
        result = self._uploads.submit(ref, drawing, classes, sender, options)
        self._scheduler.train_if_due()
        return result

    def answer(self, ref: ImageRef, annotation: Annotation, sender: Sender) -> Saved:
        """Keep single slices from a page. Its classes may have been renamed or merged since it was drawn."""
        classes = self._labels.classes
        ids = []
        answered: set[str] = set()
        for key in annotation.classes:
            if (number := classes.number_of(key)) is None:
                raise UserError(f"There is no class {key!r}. The classes are {', '.join(classes.names)}.")
            ids.append(key if key in classes.numbers else classes.ids[number - 1])
            answered.update(classes.get(ids[-1]).ids if ids[-1] in classes.ids else ids[-1:])
        event = self._service.save(ref, replace(annotation, classes=ids, answered=answered), sender)
        if ref.is_blind:  # if the reading does not count, someone else is asked at once
            self._leaser.release(lambda each: each.id == event.request)
        return self._after(event, ref)

    def skip(self, ref: ImageRef, index: int, sender: Sender) -> Saved:
        return self._after(self._service.skip(ref, index, sender), ref)

    def restore(
        self, ref: ImageRef, version: int, sender: Sender, *, slices: Slices = None, base: int | None = None
    ) -> Saved:
        """Confirm an earlier version again. By default, the slices that it confirmed or is in conflict on."""
        event = self._service.restore(ref, version, sender, slices=listed_slices(ref, slices), base=base)
        return self._after(event, ref)

    def accept_draft(
        self, ref: ImageRef, index: int, version: int, sender: Sender, *, base: int | None = None
    ) -> Saved:
        return self._after(self._service.accept_draft(ref, index, version, sender, base=base), ref)

    def discard(self, ref: ImageRef, index: int, version: int, sender: Sender) -> Saved:
        """Drop a version's draft on a slice, or its side of a conflict."""
        return self._after(self._service.discard(ref, index, version, sender), ref)

    def saved(self, event: Event, ref: ImageRef) -> Saved:
        """Describe a stored event to whoever sent it."""
        return saved(event, ref, self.of(ref.volume.key))

    def _after(self, event: Event, ref: ImageRef) -> Saved:
        self._scheduler.train_if_due()
        return self.saved(event, ref)
