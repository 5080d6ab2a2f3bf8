"""A study at work: what the server's tasks and routes call."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from nextslice.annotations.assignments import Assignment
from nextslice.annotations.events import Version
from nextslice.annotations.importing import import_labels
from nextslice.annotations.service import AnnotationService, Slices, SubmitResult
from nextslice.annotations.store import ImageRef, Store
from nextslice.arrays import Mask
from nextslice.errors import NotFoundError
from nextslice.evaluation.advice import Advice
from nextslice.images.discover import Skipped
from nextslice.images.masks import read_mask
from nextslice.methods.deal.maps import DealMaps
from nextslice.networks.devices import choose_device
from nextslice.rounds.messages import Setup
from nextslice.rounds.queue import AllHandedOut
from nextslice.rounds.scheduler import Learner
from nextslice.rounds.selection import VALIDATION
from nextslice.rounds.setup import choose_deal_recipe, choose_recipe, load_start_model
from nextslice.settings import Settings
from nextslice.study.background import Background

MIN_SECONDS_BETWEEN_SCANS = 2
SECONDS_BETWEEN_PACS_CHECKS = 60
PREDICTED_AHEAD = 3


@dataclass(frozen=True)
class Shown:
    mask: Mask
    round: int | None
    """Of the model that predicted; None if there is none yet."""


class Study:
    def __init__(self, studies: str | Path, settings: Settings, *, model_folder: Path = Path("model")) -> None:
        device = choose_device(settings.device)
        start_weights, start_model = load_start_model(settings, model_folder, device) or (None, None)
        recipe = choose_recipe(settings, device, start_model)
        self.settings = settings
        self.store = Store(studies, settings, validation=recipe.validation)
        self.classes = self.store.labels.classes
        self.setup = Setup(
            studies=self.store.catalog.root,
            state=self.store.folder,
            settings=settings,
            classes=self.classes,
            recipe=recipe,
            deal=choose_deal_recipe(settings, device),
            device=str(device),
        )
        self.annotations = AnnotationService(self.store)
        self.deal_maps = DealMaps(self.store, str(device))
        self._threads: list[Background] = []
        self._scan_seconds = 0.0
        try:
            folder = self.store.imports
            self._not_imported = import_labels(folder, self.store, self.annotations) if folder else []
            self.learner = Learner(self.store, self.setup, start_weights, on_picks=self._wake)
        except BaseException:
            self.store.close()
            raise

    @property
    def skipped(self) -> list[Skipped]:
        classes = self.store.frame_classes
        return [*self.store.dataset.skipped, *self._not_imported, *(classes.skipped if classes else ())]

    @property
    def advice(self) -> Advice:
        if not self.setup.recipe.estimates_dice:
            return Advice(message="Only the default recipe estimates its Dice.")
        return Advice.of(self.store.rounds.finished.values(), self.settings.batch_size)

    def start(self) -> None:
        """Start the worker, watch the folder, and predict ahead of the annotators."""
        # Inference shares the cores with a training worker.
        torch.set_num_threads(max(1, (self.settings.threads or torch.get_num_threads()) // 2))
        self._threads = [
            Background("predict", self._predict_ahead),
            Background("watch", self._scan, pause=lambda: max(MIN_SECONDS_BETWEEN_SCANS, 20 * self._scan_seconds)),
        ]
        if pacs_cache := self.store.pacs_cache:
            self._threads.append(Background("pacs", pacs_cache.update, pause=lambda: SECONDS_BETWEEN_PACS_CHECKS))
        self.learner.start()
        self._wake()

    def next_sample(self, strategy: str, *, count: int | None = None) -> Assignment | AllHandedOut | None:
        strategy = self.settings.strategy if strategy == "default" else strategy
        if strategy not in (known := self.settings.strategies):
            raise NotFoundError(f"There is no strategy {strategy!r}. Choose from default, {', '.join(known)}.")
        has_model = self.learner.predictor is not None
        answer = self.learner.queue.next(strategy, count=count or self.settings.request_size, has_model=has_model)
        self.learner.score_if_needed()
        self._wake()
        return answer

    def show(self, ref: ImageRef) -> Shown:
        """The prediction, with confirmed slices and drafts laid over it."""
        case, predictor = ref.on_disk(), self.learner.predictor
        prediction = predictor.of_case(case) if predictor else None
        return Shown(self.annotations.show(ref.volume, prediction), predictor.number if predictor else None)

    def submit(
        self, ref: ImageRef, path: Path, *, names: Sequence[str] | None = None, slices: Slices = None, author: str
    ) -> SubmitResult:
        """Check a mask and keep it. When this returns, the mask is on disk."""
        drawing = read_mask(path, ref.volume.layout, self.classes, names)
        result = self.annotations.submit(ref, drawing, slices=slices, author=author)
        self.learner.train_if_due()
        return result

    def restore(self, ref: ImageRef, version: int, *, slices: Slices = None, author: str) -> Version:
        restored = self.annotations.restore(ref, version, slices=slices, author=author)
        self.learner.train_if_due()
        return restored

    def skip(self, ref: ImageRef, index: int, *, author: str) -> Version:
        skipped = self.annotations.skip(ref, index, author=author)
        self.learner.train_if_due()
        return skipped

    def resolve_draft(self, ref: ImageRef, index: int, version: int, *, accept: bool, author: str) -> Version:
        settled = self.annotations.resolve_draft(ref, index, version, accept=accept, author=author)
        self.learner.train_if_due()
        return settled

    def close(self) -> None:
        self.learner.close()
        if self.store.pacs_cache:
            self.store.pacs_cache.closing.set()
        for thread in self._threads:
            thread.close()
        self.store.close()

    def _wake(self) -> None:
        if self._threads and self.settings.predict_ahead:
            self._threads[0].wake()

    def _predict_ahead(self) -> None:
        """The newest request's volume first, then those of the next picks."""
        label_index = self.store.labels.label_index
        newest = [r for r in self.store.requests.live()[-1:] if not all(map(label_index.is_closed, r.slice_ids))]
        queue = self.learner.queue
        picks = queue.upcoming()[:PREDICTED_AHEAD] + queue.selection.ready(VALIDATION)[:1]
        if predictor := self.learner.predictor:
            predictor.ahead(self.store.dataset, [request.key for request in newest] + [pick.key for pick in picks])

    def _scan(self) -> None:
        started = time.thread_time()
        before = self.store.dataset
        self.store.scan()
        if self.store.dataset is before:
            self._scan_seconds = time.thread_time() - started
        self.learner.begin_if_due()
