"""What to hand to whom. The queue, the second readings and the cases make offers, and the leaser grants them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from nextslice.dataset.cases import Case
from nextslice.dataset.settings import Settings
from nextslice.errors import NotFoundError
from nextslice.images.region import Region
from nextslice.labels.assignments import UNNAMED, Assignment, Holder, Offer, Purpose, Renewal
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.store import Store
from nextslice.rounds.queue import AllHandedOut, SampleQueue
from nextslice.rounds.scheduler import Scheduler
from nextslice.study.cases import Cases
from nextslice.study.readings import SecondReadings
from nextslice.study.requested_parts import requested_part

READING_REASON = "A second reading. You are not shown the first answer, and yours does not replace it."
SIGNING_REASON = "Check the whole case. Submitting signs it."
ANYONE = Holder()


@dataclass(frozen=True)
class HeldCase:
    """The lease on a case that someone has opened; or, if it is with someone else, their name."""

    assignment: Assignment | None = None
    held_by: str | None = None


class StudyAssignments:
    """A study's leases, for every purpose.

    Args:
        on_lease: Is called when the queue has been asked or slices have come free, so that it is topped up.
    """

    def __init__(
        self,
        store: Store,
        scheduler: Scheduler,
        queue: SampleQueue,
        cases: Cases,
        readings: SecondReadings,
        settings: Settings,
        on_lease: Callable[[], None],
    ) -> None:
        self._store = store
        self._leaser = store.assignments
        self._scheduler = scheduler
        self._queue = queue
        self._cases = cases
        self._readings = readings
        self._settings = settings
        self._on_lease = on_lease
        self._have_just_read: set[str | None] = set()

    def next_sample(
        self, strategy: str, *, count: int | None = None, holder: Holder = ANYONE
    ) -> Assignment | AllHandedOut | None:
        """Lease the next slices. None means that everything is labelled."""
        if strategy == Purpose.SIGN_OFF:
            return self.next_case(holder)
        if strategy == "default":
            strategy = self._settings.strategy
        if strategy not in (known := self._settings.strategies):
            raise NotFoundError(f"There is no strategy {strategy!r}. Choose from default, {', '.join(known)}.")
        state = self._scheduler.state
        count = count or self._settings.request_size
        answer = self._queue.next(state, strategy, count=count, holder=holder)
        if answer is None:
            self._store.catalog.check_has_images()
        self._scheduler.score_if_needed(strategy)
        self._on_lease()
        return answer

    def next_for_page(self, strategy: str, *, count: int | None, holder: Holder) -> Assignment | AllHandedOut | None:
        """Like `next_sample`, with second readings: by turns while there is other work, and then one after another."""
        if holder.name not in self._have_just_read and (reading := self.next_reading(holder)):
            self._have_just_read.add(holder.name)
            return reading
        self._have_just_read.discard(holder.name)
        answer = self.next_sample(strategy, count=count, holder=holder)
        return answer if isinstance(answer, Assignment) else self.next_reading(holder) or answer

    def next_reading(self, holder: Holder) -> Assignment | None:
        """Lease a labelled slice that this person has neither worked on nor been shown."""

        def choose() -> Offer | None:
            leased = self._leaser.leased(Purpose.SECOND_READING)
            for at in self._readings.blind_for(holder.name or UNNAMED):
                if at not in leased:
                    return self._offer(self._store.case(at.key), [at.slice], Purpose.SECOND_READING, READING_REASON)
            return None

        return self._leaser.lease(choose, holder)

    def next_case(self, holder: Holder, passed_over: Collection[str] = ()) -> Assignment | None:
        """Lease the most doubtful unsigned case that nobody else has. A person has one case at a time."""
        cases = self._cases.worst_first()
        unwanted = set(passed_over)

        def choose() -> Offer | None:
            self._release_cases(holder)
            taken = {each.key for each in self._leaser.live(Purpose.SIGN_OFF)}
            labels = self._store.labels.now()
            for case in cases:
                is_signed = labels.index.of(case.volume.key).signed(labels.classes)
                if case.volume.key not in taken and case.name not in unwanted and not is_signed:
                    return self._case_offer(case)
            return None

        return self._leaser.lease(choose, holder)

    def hold_case(self, ref: ImageRef, holder: Holder, *, take: bool = False) -> HeldCase:
        """Lease a case that a person has opened, unless someone has it. With `take`, their own other tab gives way."""
        case = ref.on_disk()

        def choose() -> Offer | None:
            lease = self._cases.lease_on(case)
            if lease and not (lease.holder == holder.name and (take or lease.is_with(holder))):
                return None
            self.free_case(ref)
            return self._case_offer(case)

        assignment = self._leaser.lease(choose, holder)
        return HeldCase(assignment) if assignment else HeldCase(held_by=self._cases.holder_of(case) or UNNAMED)

    def free_case(self, ref: ImageRef) -> int:
        """End the lease on a case, whoever has it, and return how many that was."""
        released = self._leaser.release(lambda each: each.purpose is Purpose.SIGN_OFF and each.key == ref.volume.key)
        self._on_lease()
        return released

    def open_slice(self, ref: ImageRef, index: int, holder: Holder) -> Assignment:
        """Lease a slice that a person chose, for a short while, even if someone else holds it too."""
        ref.check_slice(index)
        offer = self._offer(ref.on_disk(), [index], Purpose.OWN_CHOICE, "You opened this slice.")
        assignment = self._leaser.lease(lambda: offer, holder)
        assert assignment
        return assignment

    def other_holder(self, assignment: Assignment) -> str | None:
        """Return who else is working on an assignment's slices, if anyone."""
        rivals = self._leaser.rivals(assignment, Holder(assignment.holder, assignment.tab))
        return (rivals[0].holder or UNNAMED) if rivals else None

    def requested_part(self, ref: ImageRef, index: int) -> Region | None:
        """Return the box that a page should ask for on a slice, or None for all of it."""
        return requested_part(self._store, self._scheduler.state.predictor, self._settings, ref, index)

    def renew(self, ref: ImageRef, holder: Holder, *, take: bool = False) -> Renewal:
        """Give an assignment a full lease again, unless someone else has its slices by now."""
        return self._leaser.renew(ref.assignment, holder, take=take) if ref.assignment else Renewal()

    def release(self, ref: ImageRef, holder: Holder) -> int:
        """End a lease, unless it has passed to another person or tab, and return how many that was."""
        request = ref.assignment.id if ref.assignment else None
        released = self._leaser.release(lambda each: each.id == request and each.is_with(holder))
        self._on_lease()
        return released

    def take_back(self, name: str, keep: Collection[str]) -> int:
        """End someone's leases on open slices, but for those in `keep`, and return how many that was."""
        own = {each.id for each in self._queue.unanswered() if each.holder == name and each.id not in keep}
        return self._leaser.release(lambda each: each.id in own)

    def release_all(self, name: str) -> None:
        """End all of someone's leases, as when they log out."""
        self._leaser.release(lambda each: each.holder == name)

    def _release_cases(self, holder: Holder) -> None:
        if holder.name:
            self._leaser.release(lambda each: each.purpose is Purpose.SIGN_OFF and each.holder == holder.name)

    def _case_offer(self, case: Case) -> Offer:
        return self._offer(case, range(case.volume.slices), Purpose.SIGN_OFF, SIGNING_REASON)

    def _offer(self, case: Case, slices: range | list[int], purpose: Purpose, reason: str) -> Offer:
        return Offer(case, slices, purpose, reason, self._scheduler.state.number)
