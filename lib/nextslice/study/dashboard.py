"""How a study stands, for the dashboard, the first page and scripts."""

from dataclasses import replace

from nextslice.labels.store import Store
from nextslice.rounds.messages import Setup
from nextslice.rounds.method import Method
from nextslice.rounds.scheduler import Scheduler
from nextslice.study.first_look import FirstLook, first_look
from nextslice.study.images import StudyImages
from nextslice.study.map_counts import MapCounts, map_counts
from nextslice.study.overview import Overview, overview
from nextslice.study.proposals import StudyProposals
from nextslice.study.questions import Questions
from nextslice.study.status import Status, status
from nextslice.study.suggestions import Suggestions
from nextslice.study.tally import Tally


class Dashboard:
    """These views only read."""

    def __init__(
        self,
        store: Store,
        scheduler: Scheduler,
        images: StudyImages,
        proposals: StudyProposals,
        suggestions: Suggestions,
        questions: Questions,
        method: Method,
        setup: Setup,
    ) -> None:
        self._store = store
        self._scheduler = scheduler
        self._images = images
        self._proposals = proposals
        self._suggestions = suggestions
        self._questions = questions
        self._method = method
        self._setup = setup
        self._last_tally: Tally | None = None

    def status(self) -> Status:
        skipped = self._images.skipped + self._proposals.skipped
        found = status(self._tally, self._store, self._scheduler, self._method, self._setup, skipped)
        offered = {
            "suggestions": self._suggestions.revision,
            "learnt_slices": max(found.learnt_slices, self._suggestions.learnt_slices),
            "boxes": self._questions.boxes,
        }
        found = found.model_copy(update=offered)
        if message := self._when_labelled(found):
            return found.model_copy(update={"advice": replace(found.advice, message=message)})
        return found

    def overview(self) -> Overview:
        proposals = self._proposals.in_words(self._scheduler.state)
        return overview(
            self.status(),
            self._tally(),
            self._store,
            self._scheduler,
            self._method,
            proposals,
            self._questions.in_words(),
        )

    def first_look(self) -> FirstLook:
        return first_look(self._images, self._store.labels, has_proposals=bool(self._setup.settings.proposals))

    def map_counts(self) -> MapCounts:
        return map_counts(self._store, self._scheduler.state.selection.scores)

    def _tally(self) -> Tally:
        now = (self._store.labels.now(), self._store.dataset, self._scheduler.state.records)
        tally = self._last_tally
        if tally is None or not tally.is_of(*now):
            tally = self._last_tally = Tally(*now)
        return tally

    def _when_labelled(self, found: Status) -> str | None:
        """Return what to do once no slice is left to label. The estimate's advice would be to label more."""
        if found.unread_images or not found.confirmed_slices:
            return None
        if found.confirmed_slices + found.skipped_slices < found.total_slices:
            return None
        tally = self._tally()
        if tally.signed_cases == len(tally.dataset.cases):
            return "Every case is signed. The masks are ready to export."
        if tally.cards["incomplete"].count:
            return None
        return "No slice is left to label. Check and sign the cases, then export."
