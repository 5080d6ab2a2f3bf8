"""A study at work. It opens the parts, wires them together, and runs the work in the background."""

import math
import time
from pathlib import Path

import torch

from nextslice.dataset.settings import Settings
from nextslice.labels.service import AnnotationService
from nextslice.labels.store import Store
from nextslice.methods import method_for
from nextslice.model.networks.devices import choose_device
from nextslice.rounds.executors import InlineExecutor, WorkerExecutor
from nextslice.rounds.messages import Setup
from nextslice.rounds.queue import SampleQueue
from nextslice.rounds.scheduler import Scheduler
from nextslice.rounds.setup import configured_recipe, load_start_model
from nextslice.study.assignments import StudyAssignments
from nextslice.study.background import Background
from nextslice.study.case_masks import CaseMasks
from nextslice.study.cases import Cases
from nextslice.study.classes import StudyClasses
from nextslice.study.clicks import Clicks
from nextslice.study.dashboard import Dashboard
from nextslice.study.hints import Hints
from nextslice.study.images import StudyImages
from nextslice.study.labels import StudyLabels
from nextslice.study.masks import Masks
from nextslice.study.model import StudyModel
from nextslice.study.presence import PresenceSheets
from nextslice.study.previews import Previews
from nextslice.study.proposals import StudyProposals
from nextslice.study.questions import Questions
from nextslice.study.readings import SecondReadings
from nextslice.study.rounds import StudyRounds
from nextslice.study.sheets import Sheets
from nextslice.study.suggestions import SECONDS_BETWEEN_LOOKS, Suggestions
from nextslice.study.test_set import TestSet

MIN_SECONDS_BETWEEN_SCANS = 2
SECONDS_A_SCAN = 2
SECONDS_BETWEEN_PACS_CHECKS = 60


class Study:
    """One pool of images with its labels and its rounds. Callers use the small objects that are its attributes.

    Args:
        studies: The folder of images, or a DICOMweb address.
        model_folder: Where `start_weights` is looked for first.
        reads_in_background: Open after a few seconds of reading images, and read the rest once started. Importing
            masks, a test set, and a method that needs the whole pool still wait for all of them.
        inline: Run rounds in this process, rather than in a worker.
    """

    def __init__(
        self,
        studies: str | Path,
        settings: Settings,
        *,
        model_folder: Path = Path("model"),
        reads_in_background: bool = False,
        inline: bool = False,
    ) -> None:
        self.source = studies
        self.settings = settings
        method = method_for(settings)
        device = choose_device(settings.device)
        start_weights, start_model = load_start_model(settings, model_folder, device) or (None, None)
        self.device = str(device)
        has_gpu = device.type == "cuda"
        recipe = configured_recipe(method.recipe(gpu=has_gpu), settings, start_model)
        recipe_elsewhere = configured_recipe(method.recipe(gpu=not has_gpu), settings, start_model)
        needs_whole_pool = (
            settings.import_labels or settings.proposals or settings.test_cases or method.NEEDS_WHOLE_POOL
        )
        may_hurry = reads_in_background and not needs_whole_pool
        self._store = store = Store(
            studies,
            settings,
            validation=recipe.validation,
            screen=method.screen,
            seconds_a_scan=SECONDS_A_SCAN if may_hurry else math.inf,
        )
        self.name = store.name
        self.folder = store.folder
        self._threads: dict[str, Background] = {}
        self._scan_seconds = 0.0
        try:
            self._setup = setup = Setup(
                studies=store.catalog.root,
                state=store.folder,
                settings=settings,
                device=self.device,
                recipe=recipe,
                recipe_elsewhere=recipe_elsewhere,
                samples_large_pools=not method.NEEDS_WHOLE_POOL,
            )
            service = AnnotationService(store)
            self.images = StudyImages(store, service, settings)
            self.proposals = StudyProposals(store, settings)
            self._queue = queue = SampleQueue(store, setup)
            executor = InlineExecutor(method.runner(setup)) if inline else WorkerExecutor(setup)
            self._scheduler = scheduler = Scheduler(
                store, setup, start_weights, method=method, executor=executor, on_swap=self._wake
            )
            self.test_set = TestSet(store, service, scheduler, settings)
            if not store.catalog.unread:  # picks are made on the whole pool unless someone asks sooner
                scheduler.state.selection.prime(settings.strategy)
        except BaseException:
            store.close()
            raise
        case_masks = CaseMasks(store, scheduler)
        self.classes = StudyClasses(store.labels, service, settings)
        self.labels = StudyLabels(store, service, scheduler)
        self.model = StudyModel(store, scheduler, method)
        self._suggestions = suggestions = Suggestions(store, scheduler, setup)
        self.masks = Masks(store, scheduler, case_masks, self.model, suggestions)
        self.previews = Previews(self.images, self.labels, self.masks, self.model)
        self.rounds = StudyRounds(store, scheduler, method, settings)
        self.cases = Cases(store, service, scheduler, case_masks)
        self.readings = SecondReadings(store, service, settings)
        self.sheets = Sheets(store, self.cases, case_masks, self.readings)
        self.assignments = StudyAssignments(store, scheduler, queue, self.cases, self.readings, settings, self._wake)
        self.questions = Questions(store, scheduler, self.images, settings)
        self.presence = PresenceSheets(store, service, scheduler, settings)
        self.clicks = Clicks(store, scheduler, self.images, self.questions, setup)
        self.hints = Hints(store, self.images, self.clicks, self.cases)
        self.dashboard = Dashboard(
            store, scheduler, self.images, self.proposals, suggestions, self.questions, method, setup
        )
        self._threads["choose"] = Background("choose", self._choose_ahead)

    def start(self) -> None:
        """Start the worker, watch the folder, and predict ahead of the annotators."""
        # Inference shares the cores with a training worker.
        torch.set_num_threads(max(1, (self.settings.threads or torch.get_num_threads()) // 2))
        self._threads["predict"] = Background("predict", self._predict_ahead)
        if self._suggestions.is_enabled:
            self._threads["quick"] = Background("quick", self._suggestions.update, pause=lambda: SECONDS_BETWEEN_LOOKS)
        self._threads["watch"] = Background("watch", self._scan, pause=self._seconds_to_next_scan)
        if self.settings.proposals:
            pause = self.proposals.seconds_to_next_update
            self._threads["proposals"] = Background("proposals", self.proposals.update, pause=pause)
        if pacs_cache := self._store.pacs_cache:
            self._threads["pacs"] = Background("pacs", pacs_cache.update, pause=lambda: SECONDS_BETWEEN_PACS_CHECKS)
        self._scheduler.start()
        self._wake()

    def close(self) -> None:
        self._suggestions.is_closing = True
        self.cases.close()
        self.clicks.close()
        self._scheduler.close()
        if self._store.pacs_cache:
            self._store.pacs_cache.closing.set()
        for thread in self._threads.values():
            thread.close()
        self._store.close()

    def _wake(self) -> None:
        self._threads["choose"].wake()

    def _choose_ahead(self) -> None:
        if not self._store.catalog.unread:
            self._queue.choose_ahead(self._scheduler.state.selection)
        if predictions := self._threads.get("predict"):
            predictions.wake()

    def _predict_ahead(self) -> None:
        self._scheduler.predict_ahead(whole_volumes=self.masks.serves_whole_volumes)

    def _seconds_to_next_scan(self) -> float:
        return 0.05 if self._store.catalog.unread else max(MIN_SECONDS_BETWEEN_SCANS, 20 * self._scan_seconds)

    def _scan(self) -> None:
        started = time.thread_time()
        before = self._store.dataset
        self.images.rescan()
        self.test_set.update()
        if self._store.dataset is before:
            self._scan_seconds = time.thread_time() - started
        self._scheduler.train_if_due()
