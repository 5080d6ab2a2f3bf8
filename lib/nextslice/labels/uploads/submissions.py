"""Working out what the upload of a whole volume means.

A viewer such as 3D Slicer does not say which slices were looked at, or what it had been shown. The other slices hold
blanks or unchecked predictions, so each is compared with what was asked for and what was sent. Our own pages say
all this outright, and need none of it.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from nextslice.labels.events import Origin
from nextslice.labels.slice_hashes import SliceHash, SliceHashes
from nextslice.labels.uploads.served import ServedMask


@dataclass(frozen=True)
class SubmissionContext:
    """What is known about an upload. All hashes are restricted to the classes that it answers for."""

    upload: SliceHashes
    listed: Collection[int] | None
    """The upload's `slices` param."""
    requested: Collection[int] | None
    answered_before: bool
    served: Sequence[ServedMask]
    """The masks that this client may have been sent, the newest first."""
    was_sent: Callable[[int, SliceHash], bool]
    """Whether a slice was ever sent like this, to anyone."""
    confirmed: Callable[[int], SliceHash | None]
    draft: Callable[[int], SliceHash | None]
    own_drafts: Collection[int]
    """Drafts from an earlier upload for the same request."""
    merges: int


@dataclass(frozen=True)
class SliceDecisions:
    """What becomes of each slice of an upload."""

    answered: dict[int, Origin]
    drafts: list[int]
    source: ServedMask | None
    """The served mask that the upload was most likely edited from."""
    missed: list[int] = field(default_factory=list)
    """Requested slices that were left untouched while another was drawn on."""


def resolve_submission(context: SubmissionContext) -> SliceDecisions:
    """Decide which slices an upload answers for, and which are drafts."""
    upload, shown = context.upload, [served.shown for served in context.served]
    returned = {
        index
        for index, hashes in upload.items()
        if any(one.get(index) == hashes for one in shown) or context.was_sent(index, hashes)
    }
    if context.listed is not None:
        answered = set(context.listed)
    elif context.requested is not None:
        answered = set(context.requested)
    else:
        answered = upload.keys() - returned

    # The slices that came back unchanged tell which mask the client began with.
    others = {index: hashes for index, hashes in upload.items() if index not in answered}
    matches = [sum(one.get(index) == hashes for index, hashes in others.items()) for one in shown]
    source = context.served[matches.index(max(matches))] if matches else None
    start = source.shown if source else {}
    if context.listed is None and context.requested is None and any(s.merges != context.merges for s in context.served):
        is_recognised = source is not None and source.merges == context.merges
        answered = answered if is_recognised else set()  # a prediction from before a merge would pass for new work

    # If only labels came back, the client began with a blank mask, and its blank slices are not erasures.
    # That is asked only when it matters, as it reads the label of every slice that came back.
    erased = {index for index, hashes in start.items() if hashes and index not in upload}
    if erased and not any(start.get(i) == hashes and hashes != context.confirmed(i) for i, hashes in others.items()):
        erased = set()
    erased |= {index for index in context.own_drafts if index not in upload}
    touched = (upload.keys() - returned) | erased
    drafts = sorted(
        index
        for index in touched - answered
        if upload.get(index, {}) not in (context.confirmed(index), context.draft(index))
    )
    trusts_request = context.listed is None and context.requested is not None and not context.answered_before
    if trusts_request and not touched & answered and any(index in upload for index in drafts):
        return SliceDecisions({}, drafts, source, missed=sorted(answered))
    origins = {index: _origin(upload.get(index, {}), source, index) for index in sorted(answered)}
    return SliceDecisions(origins, drafts, source)


def _origin(hashes: SliceHash, source: ServedMask | None, index: int) -> Origin:
    if source is None or source.predicted is None:
        return "drawn"
    predicted = source.predicted.get(index, {})
    return "accepted" if hashes == predicted else "corrected" if predicted else "drawn"
