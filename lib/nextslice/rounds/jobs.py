"""Putting the policy's questions to a real study, and turning a task into the job that the answers call for."""

from collections.abc import Collection

from nextslice.errors import UserError
from nextslice.labels.store import Store
from nextslice.rounds.messages import Job, Setup
from nextslice.rounds.policy import Demand, Policy, Standing
from nextslice.rounds.state import RoundState
from nextslice.rounds.tasks import Task


class JobPlanner:
    """Remembers what was asked for and what was tried, so that a job that fails is not repeated unasked.

    Its user holds a lock.
    """

    def __init__(self, store: Store, setup: Setup, state: RoundState) -> None:
        self._store = store
        self._setup = setup
        self._policy = Policy(setup.settings, setup.samples_large_pools)
        self.last_asked = setup.settings.strategy
        """The strategy of the newest request."""
        self._asked_in: dict[str, int] = {}
        """The round in which each strategy was last asked for."""
        self._requested_arrays: frozenset[str] = frozenset()
        self.forget_attempts(state)

    def forget_attempts(self, state: RoundState) -> None:
        """Count only the round in use as tried."""
        self._tried_labels = state.record.labels_version if state.record and state.predictor else 0
        self._tried_without_masks = 0
        self._tried_arrays: frozenset[str] = frozenset()

    def note_strategy(self, strategy: str, state: RoundState) -> None:
        self.last_asked = strategy
        self._asked_in[strategy] = state.number

    def note_arrays(self, arrays: Collection[str]) -> None:
        self._requested_arrays |= frozenset(arrays)

    def demand(self, state: RoundState) -> Demand:
        """A strategy is in use if it is the configured one, or was asked for in this round or the last."""
        asked = {name for name, number in self._asked_in.items() if number >= state.number - 1}
        return Demand(frozenset({self._setup.settings.strategy, *asked}), self._requested_arrays)

    @property
    def new_slices(self) -> int:
        """How many slices have a label that no round has set out to learn from."""
        return len(self._store.labels.index.changed_since(self._tried_labels))

    @property
    def has_something_to_learn(self) -> bool:
        labelled = self._store.labels.index.for_training("training")
        return self._store.screening.rounds_without_masks > 0 or bool(self._store.dataset.marking(labelled).any())

    def takes_on_round(self, state: RoundState, *, is_training: bool) -> bool:
        """Return whether a round is due. The caller then asks for one."""
        new_slices = self.new_slices
        standing = Standing(
            round=state.number,
            has_model=state.predictor is not None,
            is_training=is_training,
            new_slices=new_slices,
            # Finding out takes a pass over the pool, and matters only with new labels.
            is_fully_labelled=new_slices > 0 and self._store.is_fully_labelled,
            rounds_without_masks=self._store.screening.rounds_without_masks,
            tried_without_masks=self._tried_without_masks,
            has_frames_to_judge=bool(self._store.screening.to_judge),
        )
        if self._policy.is_due_for_answers(standing):
            return True
        if self._policy.is_due_without_masks(standing):
            self._tried_without_masks = state.number + 1
            return True
        return False

    def lacks_arrays(self, state: RoundState) -> bool:
        """Return whether an array is wanted that the round has not, and that the last job did not try for."""
        return bool(self._policy.lacking(self.demand(state), self._tried_arrays.union(state.selection.scores.arrays)))

    def job_for(self, task: Task, state: RoundState) -> Job:
        """Return what a task comes to now that its turn has come, and count that as tried."""
        if not (task.train or state.predictor):
            raise UserError("There is no model to score with.")
        labels = self._store.labels.now()
        screening = self._store.screening
        demand = self.demand(state)
        previous = state.record if state.predictor else None
        needs = self._policy.needs(demand) if task.score else frozenset[str]()
        self._tried_arrays = self._policy.lacking(demand, ()) if task.score else frozenset()
        if task.train:
            self._tried_labels = labels.index.latest
        else:
            needs = needs.union(state.selection.scores.arrays)  # the new scores replace all of the old ones
        return Job(
            id=task.id,
            round=state.number + 1 if task.train else state.number,
            train=task.train,
            model=state.model_path,
            classes=labels.classes,
            labels_version=labels.index.latest,
            new_slices=len(labels.index.changed_since(previous.labels_version if previous else 0)),
            needs=needs,
            draws_map=task.score and self._setup.settings.draws_map,
            max_scored=None if task.scoring else self._policy.max_scored(demand, self._store.dataset.total_slices),
            may_sample=not task.scoring and self._policy.may_sample(demand),
            steps=task.steps,
            unwanted=screening.unwanted.union(screening.to_judge),
            facts=screening.facts,
            previous=previous,
        )
