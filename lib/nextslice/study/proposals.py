"""A study's proposals: watching their folder, and saying how they stand against the model."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nextslice.dataset.settings import Settings
from nextslice.dataset.state.paths import is_state_folder
from nextslice.errors import UserError
from nextslice.images.discover import walk
from nextslice.images.source import Skipped
from nextslice.labels.labels import LabelView
from nextslice.labels.proposing import read_proposals
from nextslice.labels.store import Store
from nextslice.rounds.state import RoundState
from nextslice.rounds.takeover import Contest, contests, with_takeover

MIN_SECONDS_BETWEEN_LOOKS = 2
NOT_PROPOSED = "in no proposal, and left to the model."


def labels_under(state: RoundState, labels: LabelView) -> LabelView:
    """Return a view that shows no proposal of a class in which this round's model is better."""
    return with_takeover(labels, state.record) if state.predictor else labels


class StudyProposals:
    """The study's proposals are those of the folder that the settings name. With no folder, it has none."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.skipped: list[Skipped] = []
        self._store = store
        self._settings = settings
        self._updating = threading.Lock()
        self._read_at: object = None
        self._seconds_to_look = 0.0
        if settings.proposals is None:
            store.labels.proposals.keep_only(())
        elif not settings.proposals.is_dir():
            raise UserError(f"--conf proposals {settings.proposals}: there is no such folder.")
        self.update()

    def update(self) -> None:
        """Read the folder again if it, the pool or the classes have changed. While it is away, the proposals stay."""
        folder = self._settings.proposals
        labels = self._store.labels
        if folder is None or not folder.is_dir() or not labels.has_classes or self._store.catalog.unread:
            return
        with self._updating:
            started = time.thread_time()
            sources = (self._store.dataset, labels.classes, self._listing(folder))
            if self._read_at == (sources, self._listing(labels.proposals.current.folder)):
                self._seconds_to_look = time.thread_time() - started
                return
            legend = replace(labels.classes.legend, has_chosen_values=self._settings.label_values is not None)
            self.skipped = read_proposals(folder, self._store, legend, self._may_descend)
            self._read_at = (sources, self._listing(labels.proposals.current.folder))

    def seconds_to_next_update(self) -> float:
        return max(MIN_SECONDS_BETWEEN_LOOKS, 20 * self._seconds_to_look)

    def in_words(self, state: RoundState) -> list[str]:
        """Say which masks come from the proposals, and why."""
        labels = self._store.labels.now()
        if self._settings.proposals is None or not self._store.labels.has_classes:
            return []
        cases = self._store.dataset.by_key
        present = [each for key, each in labels.proposals.by_key.items() if key in cases]
        folder = self._settings.proposals.resolve().name
        sentences = [f"The folder {folder} has a mask for {len(present)} of the {len(cases)} images."]
        if not present:
            return sentences
        proposed = frozenset[int]().union(*(labels.proposals.numbers(each, labels.classes) for each in present))
        found = contests(labels, state.record) if state.predictor else {}
        names = defaultdict(list)
        for number, name in enumerate(labels.classes.names, 1):
            names[_standing(found.get(number)) if number in proposed else NOT_PROPOSED].append(name)
        sentences += [f"{', '.join(alike)}: {standing}" for standing, alike in names.items()]
        return [*sentences, "The estimated Dice is the model's, and says nothing about the proposals."]

    def _may_descend(self, folder: Path) -> bool:
        finished = self._store.imports
        return not is_state_folder(folder) and not (finished and folder.resolve() == finished.resolve())

    def _listing(self, folder: Path) -> int:
        """Return a hash of the names, sizes and times of all files in and below a folder."""

        def described() -> Iterator[tuple[Path, int, int]]:
            for _, known, others in walk(folder, self._may_descend):
                for path in (*known, *others):
                    with suppress(OSError):
                        found = path.stat()
                        yield path, found.st_size, found.st_mtime_ns

        return hash(tuple(described()))


def _standing(contest: Contest | None) -> str:
    if contest is None:
        return "the proposals are shown. The model takes over once it is better on people's labels."
    scores = (
        f"On {contest.slices} labelled slice(s) that it had not learnt from, the model has Dice "
        f"{contest.model_dice:.2f}, and the proposals {contest.proposal_dice:.2f}."
    )
    if contest.model_has_won:
        return f"the model has taken over. {scores}"
    too_close = " That is too close, or too few, to prefer it." if contest.model_dice > contest.proposal_dice else ""
    return f"the proposals are shown. {scores}{too_close}"
