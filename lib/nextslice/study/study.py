"""A study at work: the one object that the server's routes and tasks call."""

import math
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import Case, Dataset
from nextslice.dataset.settings import Settings, validated
from nextslice.errors import ConflictError, NotFoundError, UserError
from nextslice.images.image import Image
from nextslice.images.masks.reading import read_mask
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.images.source import Skipped
from nextslice.labels.assignments import SIGN_OFF, Assignment
from nextslice.labels.classes import ClassChange, ClassList
from nextslice.labels.events import Event, MaskEvent
from nextslice.labels.following import LabelFollower
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.importing import import_labels
from nextslice.labels.index import VolumeLabels, on_top
from nextslice.labels.service import Annotation, AnnotationService, Sender
from nextslice.labels.store import Store
from nextslice.labels.uploads.volumes import Slices, SubmitResult, UploadOptions, Uploads, listed_slices
from nextslice.methods import method_for
from nextslice.model.networks.devices import choose_device
from nextslice.rounds.messages import Setup
from nextslice.rounds.predictor import Embedded, Predictor
from nextslice.rounds.queue import AllHandedOut, SampleQueue
from nextslice.rounds.scheduler import Scheduler
from nextslice.rounds.setup import configured_recipe, load_start_model
from nextslice.rounds.tasks import Task
from nextslice.study import ahead, history, progress, scores
from nextslice.study.background import Background
from nextslice.study.cases import Cases
from nextslice.study.clicks import Clicks
from nextslice.study.first_look import FirstLook, first_look, has_classes
from nextslice.study.overview import Overview, overview
from nextslice.study.parts import Parts
from nextslice.study.readings import SecondReadings
from nextslice.study.requested_parts import requested_part
from nextslice.study.reslicing import reslice
from nextslice.study.status import Status, status

MIN_SECONDS_BETWEEN_SCANS = 2
SECONDS_A_SCAN = 2
SECONDS_BETWEEN_PACS_CHECKS = 60
SECONDS_TO_STOP = 5
TaskKind = Literal["train", "scoring"]


@dataclass(frozen=True)
class Shown:
    """A mask of class numbers with the file's own axes, and what it was made from."""

    mask: Mask
    classes: ClassList
    round: int | None
    """Of the model that predicted; None if there is none yet."""
    version: int = 0
    """It shows the label events up to this one."""
    embedded: Embedded | None = None
    edition: str | None = None
    """Of the complete mask that it is a part of."""


class Study:
    """One pool of images with its labels, its rounds and its queue.

    Args:
        studies: The folder of images, or a DICOMweb address.
        model_folder: Where `start_weights` is looked for first.
        reads_in_background: Open after a few seconds of reading images, and read the rest once started. Importing
            masks, and a method that needs the whole pool, still wait for all of them.
    """

    def __init__(
        self,
        studies: str | Path,
        settings: Settings,
        *,
        model_folder: Path = Path("model"),
        reads_in_background: bool = False,
    ) -> None:
        self.settings, self._method = settings, method_for(settings)
        device = choose_device(settings.device)
        start_weights, start_model = load_start_model(settings, model_folder, device) or (None, None)
        has_gpu = device.type == "cuda"
        recipe, elsewhere = (
            configured_recipe(self._method.recipe(gpu=gpu), settings, start_model) for gpu in (has_gpu, not has_gpu)
        )
        may_hurry = reads_in_background and not (settings.import_labels or self._method.NEEDS_WHOLE_POOL)
        self._store = store = Store(
            studies,
            settings,
            validation=recipe.validation,
            classify=self._method.classify,
            seconds_a_scan=SECONDS_A_SCAN if may_hurry else math.inf,
        )
        self._threads: dict[str, Background] = {}
        self._scan_seconds = 0.0
        self._serves_whole_volumes = False
        try:
            setup = Setup(
                studies=store.catalog.root,
                state=store.folder,
                settings=settings,
                device=str(device),
                recipe=recipe,
                recipe_elsewhere=elsewhere,
                rounds_without_masks=self._method.rounds_without_masks,
                samples_large_pools=not self._method.NEEDS_WHOLE_POOL,
            )
            self._annotations = AnnotationService(store)
            self._uploads = Uploads(store, self._annotations)
            self._follower = LabelFollower(store, self._annotations)
            self._follower.follow()
            if settings.reslice:
                reslice(store)
            skipped = import_labels(store.imports, store, self._annotations, settings) if store.imports else []
            self._queue = SampleQueue(store, setup)
            self._scheduler = Scheduler(
                store, setup, start_weights, warm_up=lambda state: ahead.warm_up(self._parts, state), on_swap=self._wake
            )
            self._parts: Parts = Parts(setup, self._method, store, self._scheduler, self._queue, skipped)
            if not store.catalog.unread:  # picks are made on the whole pool unless someone asks sooner
                self._queue.prime(self._scheduler.state.selection, settings.strategy)
        except BaseException:
            store.close()
            raise
        self.name, self.folder, self.source, self.device = store.name, store.folder, studies, setup.device
        self.cases, self.readings = (
            Cases(self._parts, self._annotations),
            SecondReadings(self._parts, self._annotations),
        )
        self.clicks = Clicks(self._parts)
        self._threads["choose"] = Background("choose", self._choose_ahead)

    def start(self) -> None:
        """Start the worker, watch the folder, and predict ahead of the annotators."""
        # Inference shares the cores with a training worker.
        torch.set_num_threads(max(1, (self.settings.threads or torch.get_num_threads()) // 2))
        self._threads["predict"] = Background(
            "predict", lambda: ahead.predict_ahead(self._parts, whole_volumes=self._serves_whole_volumes)
        )
        self._threads["watch"] = Background("watch", self._scan, pause=self._seconds_to_next_scan)
        if pacs_cache := self._store.pacs_cache:
            self._threads["pacs"] = Background("pacs", pacs_cache.update, pause=lambda: SECONDS_BETWEEN_PACS_CHECKS)
        self._scheduler.start()
        self._wake()

    def close(self) -> None:
        self.cases.close()
        self.clicks.close()
        self._scheduler.close()
        if self._store.pacs_cache:
            self._store.pacs_cache.closing.set()
        for thread in self._threads.values():
            thread.close()
        self._store.close()

    # Images

    @property
    def dataset(self) -> Dataset:
        return self._store.dataset

    @property
    def skipped(self) -> list[Skipped]:
        return self._parts.skipped

    @property
    def files_like_masks(self) -> list[str]:
        """The files in the studies folder that are left alone, as they look like masks."""
        return self._store.catalog.masks

    def find(self, image_id: str) -> ImageRef:
        """Look up a request's or a volume's id."""
        return self._store.find(image_id)

    def case(self, key: str) -> Case:
        return self._store.case(key)

    def voxels(self, case: Case) -> Array:
        """Return a case's (C, X, Y, Z) voxels. Reading one slice of them costs one slice."""
        return self._store.voxels.of(case)

    def rescan(self) -> None:
        self._store.scan()
        self._follower.follow()

    def check_available(self) -> None:
        """Raise `UnavailableError` if the images or the state have been moved or unmounted."""
        self._store.catalog.check_available()

    # Classes

    @property
    def classes(self) -> ClassList:
        return self._store.labels.classes

    @property
    def labels_version(self) -> int:
        """The number of the newest label event."""
        return self._store.labels.index.latest

    @property
    def has_classes(self) -> bool:
        return has_classes(self._parts)

    def name_classes(self, labels: str, *, author: str) -> None:
        """Give a new study its classes, written as in the `labels` setting."""
        given = validated(Settings, {"labels": labels}, source="The")
        with self._annotations.lock:
            if self.has_classes and given.labels != self.classes.names:
                raise ConflictError(f"The classes have been named meanwhile: {', '.join(self.classes.names)}.")
            limit = self.settings.MAX_CLASSES
            self._store.labels.configure_classes(
                given.labels, max_classes=limit, values=given.label_values, author=author
            )

    def class_summaries(self) -> history.ClassSummaries:
        return history.class_summaries(self._store.labels)

    def change_classes(self, change: ClassChange, *, author: str, revision: int | None = None) -> None:
        with self._annotations.lock:
            self._store.labels.change_classes(change, author=author, revision=revision)

    # Assignments

    def next_sample(
        self, strategy: str, *, count: int | None = None, holder: str | None = None
    ) -> Assignment | AllHandedOut | None:
        """Lease the next slices. None means that everything is labelled."""
        if strategy == SIGN_OFF:
            return self.cases.next(holder)
        strategy = self.settings.strategy if strategy == "default" else strategy
        if strategy not in (known := self.settings.strategies):
            raise NotFoundError(f"There is no strategy {strategy!r}. Choose from default, {', '.join(known)}.")
        state, count = self._scheduler.state, count or self.settings.request_size
        answer = self._queue.next(
            state.selection, strategy, count=count, has_model=bool(state.predictor), holder=holder
        )
        if answer is None:
            self._store.catalog.check_has_images()
        self._scheduler.score_if_needed(strategy)
        self._wake()
        return answer

    def open_slice(self, ref: ImageRef, index: int, *, holder: str) -> Assignment:
        """Lease a slice that a person chose, for a short while."""
        ref.check_slice(index)
        return self._queue.open(ref.on_disk(), index, round_number=self._scheduler.state.number, holder=holder)

    def requested_part(self, ref: ImageRef, index: int) -> Region | None:
        """Return the box that a page should ask for on a crowded slice, or None for all of it."""
        return requested_part(self._parts, ref, index)

    def renew(self, ref: ImageRef) -> float:
        """Give an assignment a full lease again, and return its seconds."""
        return self._queue.renew(ref.assignment) if ref.assignment else 0

    def release(self, ref: ImageRef) -> None:
        if ref.assignment:
            self._queue.release(ref.assignment)

    def take_back(self, holder: str, keep: Collection[str]) -> int:
        """End someone's unanswered leases, but for those in `keep`, and return how many that was."""
        return self._queue.take_back(holder, keep)

    # Masks on their way out

    @property
    def other_models(self) -> dict[str, str]:
        """The description of each model that viewers can run besides the segmenter, by name."""
        return self._method.other_models

    def show(self, ref: ImageRef, *, client: str | None = None, model: str | None = None) -> Shown:
        """Return a whole volume's prediction, with confirmed slices and drafts over it; or another model's, alone."""
        case, state, labels = ref.on_disk(), self._scheduler.state, self._store.labels.now()
        self._serves_whole_volumes = True
        prediction = None
        if ref.is_blind:
            return Shown(self._uploads.show(ref, labels, None, client=client, overlay=False), labels.classes, None)
        if ref.is_for_signing and not model:
            found = self.cases.mask(ref)
            prediction, labels = found.mask.copy("K"), found.labels
        elif model:
            prediction = self._method.other_mask(model, self._store, state, case.read())
        elif state.predictor:
            prediction = state.predictor.of_case(case, labels.classes)
        mask = self._uploads.show(ref, labels, prediction, client=client, overlay=model is None)
        return Shown(
            mask, labels.classes, state.number if state.predictor else None, 0 if model else labels.index.latest
        )

    def show_slices(self, ref: ImageRef, first: int = 0, stop: int | None = None) -> Shown:
        """Like `show`, for a run of slices and at their cost alone. The mask has the slices along its first axis."""
        case, state, labels = ref.on_disk(), self._scheduler.state, self._store.labels.now()
        indices = range(ref.volume.slices)[first:stop]
        stack = np.zeros((len(indices), *ref.volume.plane_shape), np.uint8)
        if ref.is_blind:
            return Shown(stack, labels.classes, None, labels.index.latest)
        if state.predictor and indices:
            stack[:] = state.predictor.of_slices(case, indices.start, indices.stop, labels.classes)
        for index, plane in zip(indices, stack, strict=True):
            if (shown := labels.shown(ref.volume, index, plane)) is not None:
                plane[:] = shown
        return Shown(stack, labels.classes, state.number if state.predictor else None, labels.index.latest)

    def as_last_shown(self, ref: ImageRef, indices: Iterable[int]) -> Mask:
        """Return a volume with these slices as a viewer has them: blank, unless it has fetched their mask."""
        mask = np.zeros(ref.volume.layout.grid.shape, np.uint8, order="F")
        stack, request = planes(mask, ref.volume.axis), ref.assignment and ref.assignment.id
        if any(served.request == request for served in self._store.served.latest(ref.volume.key)):
            for index in indices:
                shown = self.show_case(ref, index, index + 1, None) if ref.is_for_signing else None
                [stack[index]] = (shown or self.show_slices(ref, index, index + 1)).mask
        return mask

    def show_case(self, ref: ImageRef, first: int, stop: int | None, round_number: int | None) -> Shown:
        """Like `show_slices`, from the case's complete mask."""
        found = self.cases.mask(ref, round_number)
        stack, labels = planes(found.mask, ref.volume.axis)[first:stop], found.labels
        return Shown(stack, labels.classes, found.figures.round, labels.index.latest, edition=found.edition)

    def segment(self, image: Image, axis: int, *, embed: bool = False, model: str | None = None) -> Shown:
        """Predict an image that is not in the pool. With `embed`, also place its slices on the round's map."""
        state, classes, embedded = self._scheduler.state, self.classes, None
        if model:
            return Shown(self._method.other_mask(model, self._store, state, image), classes, state.number)
        if state.predictor is None:
            raise ConflictError("there is no model yet; label a batch of slices first")
        if embed:
            if not {"umap", "sketch"} <= state.selection.scores.arrays.keys():
                raise ConflictError("this round has no map to embed it in; POST /scoring/umap first")
            embedded = state.predictor.embed(image, axis, state.selection.scores)
        return Shown(state.predictor.of_image(image, axis, classes), classes, state.number, embedded=embedded)

    def probabilities(self, case: Case, index: int) -> Floats:
        """Return the model's (1 + K, rows, columns) on one slice, turned as `Slicing` has it."""
        return self._predictor().probabilities(case, index)

    def overlay(self, kind: str, case: Case) -> Floats:
        """Return one of the method's maps, from 0 to 1 on the image's grid."""
        return self._method.overlay(kind, self._store, self._scheduler.state, case.read())

    def labels_of(self, key: str) -> VolumeLabels:
        """Return which of a volume's slices are confirmed, drafts, in conflict or skipped."""
        return self._store.labels.index.of(key)

    def confirmed_slices(self) -> dict[str, list[int]]:
        return {key: sorted(known.confirmed) for key, known in self._store.labels.index.volumes.items()}

    def label_info(self, ref: ImageRef) -> history.LabelInfo:
        return history.label_info(self._store.labels, ref)

    def label(self, ref: ImageRef, version: int | None = None, *, client: str | None = None) -> Shown:
        """Return a volume's confirmed slices, or all that one version stored, with 0 elsewhere."""
        labels = self._store.labels.now()
        known = labels.index.of(ref.volume.key)
        if version is not None:
            return Shown(labels.whole(known.event(version)), labels.classes, None)
        if not known.confirmed:
            raise NotFoundError(f"{ref.name} has no confirmed slice yet.")
        return Shown(self._uploads.final(ref, labels, client=client), labels.classes, None, labels.index.latest)

    def slice_versions(self, ref: ImageRef, index: int) -> history.SliceVersions:
        ref.check_slice(index)
        return history.slice_versions(self._store.labels, ref, index)

    def slice_label(self, ref: ImageRef, index: int, version: int | None = None) -> Shown:
        """Return one slice's label: as it is, or as it would be after restoring `version`."""
        ref.check_slice(index)
        labels = self._store.labels.now()
        known = labels.index.of(ref.volume.key)
        events, draft = known.confirmed.get(index, ()), known.drafts.get(index, ())
        if version is not None:
            if not isinstance(old := known.event(version), MaskEvent):
                raise NotFoundError(f"Version {version} holds no label.")
            for event in draft if draft and draft[-1].id == version else [old]:
                events = on_top(events, event, index)
        if not events:
            raise NotFoundError(f"Slice {index} of {ref.name} has no label.")
        return Shown(labels.label(events, index), labels.classes, None, labels.index.latest)

    # Answers on their way in. When one of these returns, the answer is on disk.

    def submit(
        self, ref: ImageRef, path: Path, sender: Sender, options: UploadOptions, *, names: Sequence[str] | None = None
    ) -> SubmitResult:
        """Check a whole volume's mask file and keep it. `names` says what its values 1, 2, ... mean."""
        classes = self.classes
        drawing = read_mask(path, ref.volume.layout, classes.legend, names)
        result = self._uploads.submit(ref, drawing, classes, sender, options)
        self._scheduler.train_if_due()
        return result

    def answer(self, ref: ImageRef, annotation: Annotation, sender: Sender) -> history.Saved:
        """Keep single slices from a page. Its classes may have been renamed or merged since it was drawn."""
        classes, ids = self.classes, []
        for key in annotation.classes:
            if (number := classes.number_of(key)) is None:
                raise UserError(f"There is no class {key!r}. The classes are {', '.join(classes.names)}.")
            ids.append(key if key in classes.numbers else classes.ids[number - 1])
        answered = {other for key in ids for other in (classes.get(key).ids if key in classes.ids else [key])}
        return self._after(
            self._annotations.save(ref, replace(annotation, classes=ids, answered=answered), sender), ref
        )

    def skip(self, ref: ImageRef, index: int, sender: Sender) -> history.Saved:
        return self._after(self._annotations.skip(ref, index, sender), ref)

    def restore(
        self, ref: ImageRef, version: int, sender: Sender, *, slices: Slices = None, base: int | None = None
    ) -> history.Saved:
        """Confirm an earlier version again. By default, the slices that it confirmed or is in conflict on."""
        event = self._annotations.restore(ref, version, sender, slices=listed_slices(ref, slices), base=base)
        return self._after(event, ref)

    def accept_draft(
        self, ref: ImageRef, index: int, version: int, sender: Sender, *, base: int | None = None
    ) -> history.Saved:
        return self._after(self._annotations.accept_draft(ref, index, version, sender, base=base), ref)

    def discard(self, ref: ImageRef, index: int, version: int, sender: Sender) -> history.Saved:
        """Drop a version's draft on a slice, or its side of a conflict."""
        return self._after(self._annotations.discard(ref, index, version, sender), ref)

    def saved(self, event: Event, ref: ImageRef) -> history.Saved:
        return history.saved(event, ref, self.labels_of(ref.volume.key))

    # Rounds

    @property
    def scoring_methods(self) -> dict[str, str]:
        """The description of each scoring method that this recipe has, by name."""
        scorings = self._method.SCORINGS.items()
        return {name: each.description for name, each in scorings if each.needs <= self.settings.arrays}

    def train(self, *, steps: int | None = None, score: bool = True, wait: bool = False) -> progress.TaskStatus:
        return self._watched(self._scheduler.train(steps=steps, score=score), wait)

    def score(self, method: str, *, wait: bool = False) -> progress.TaskStatus:
        return self._watched(self._scheduler.score(self._method.SCORINGS[method].needs), wait)

    def tasks(self, kind: TaskKind, *, only_active: bool) -> list[progress.TaskStatus]:
        """Return the tasks of one kind, the oldest first."""
        tasks = self._scheduler.active if only_active else self._scheduler.history
        return [self._watched(task) for task in tasks if (task.train if kind == "train" else task.scoring)]

    def stop(self, kind: TaskKind) -> progress.TaskStatus | None:
        """Stop the tasks of one kind. Scores that wait for a round are no reason to stop its training."""
        tasks = [t for t in self._scheduler.active if (t.train if kind == "train" else t.scoring and not t.train)]
        for task in reversed(tasks):
            self._scheduler.stop(task)
        if not tasks:
            return None
        tasks[0].finished.wait(SECONDS_TO_STOP)
        return self._watched(tasks[0])

    def train_stats(self) -> progress.TrainStats:
        return progress.train_stats(self._parts)

    def status(self) -> Status:
        return status(self._parts)

    def first_look(self) -> FirstLook:
        return first_look(self._parts)

    def overview(self) -> Overview:
        return overview(self._parts)

    def round(self, number: int) -> scores.RoundView:
        return scores.round_view(self._parts, number)

    def method_scores(self, method: str) -> scores.MethodScores:
        return scores.method_scores(self._parts, method)

    def pool_map(self) -> scores.PoolMap:
        return scores.pool_map(self._parts)

    def _predictor(self) -> Predictor:
        if (predictor := self._scheduler.state.predictor) is None:
            raise ConflictError("There is no model yet.")
        return predictor

    def _watched(self, task: Task, wait: bool = False) -> progress.TaskStatus:
        if wait:
            task.finished.wait()
        return progress.task_status(task, self._method)

    def _after(self, event: Event, ref: ImageRef) -> history.Saved:
        self._scheduler.train_if_due()
        return self.saved(event, ref)

    def _wake(self) -> None:
        self._threads["choose"].wake()

    def _choose_ahead(self) -> None:
        if not self._store.catalog.unread:
            self._queue.choose_ahead(self._scheduler.state.selection)
        if predictions := self._threads.get("predict"):
            predictions.wake()

    def _seconds_to_next_scan(self) -> float:
        return 0.05 if self._store.catalog.unread else max(MIN_SECONDS_BETWEEN_SCANS, 20 * self._scan_seconds)

    def _scan(self) -> None:
        started, before = time.thread_time(), self._store.dataset
        self.rescan()
        if self._store.dataset is before:
            self._scan_seconds = time.thread_time() - started
        self._scheduler.train_if_due()
