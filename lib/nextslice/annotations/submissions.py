"""What a submit means.

A viewer uploads a whole volume and does not say which slices were looked at. The rest holds blanks
or unchecked predictions, so each slice is compared with what was asked for and what was sent.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from nextslice.annotations.served import ServedMask
from nextslice.annotations.slice_hashes import SliceHashes

Origin = Literal["drawn", "corrected", "accepted", "imported", "restored"]


@dataclass(frozen=True)
class SubmissionContext:
    """All marks are restricted to the classes that the upload answers for."""

    upload: SliceHashes
    listed: Collection[int] | None = None
    """The upload's `slices` param."""
    requested: Collection[int] | None = None
    answered_before: bool = False
    overtaken: Collection[int] = ()
    """Slices that someone else confirmed while this request, whose lease has ended, was out."""
    sent: Sequence[ServedMask] = ()
    """Newest first."""
    confirmed: SliceHashes = field(default_factory=dict)
    drafts: SliceHashes = field(default_factory=dict)
    own_drafts: Collection[int] = ()
    """Drafts from an earlier upload for the same request."""


@dataclass(frozen=True)
class SliceDecisions:
    confirmed: dict[int, Origin]
    drafts: list[int]
    flagged: list[int]
    """Late answers that are kept, but do not replace someone else's."""
    missed: list[int] = field(default_factory=list)
    """Requested slices that were left untouched while another was drawn on."""


def resolve_submission(context: SubmissionContext) -> SliceDecisions:
    upload = context.upload
    shown = [sent.shown for sent in context.sent]
    returned = {index for index, mark in upload.items() if any(marks.get(index) == mark for marks in shown)}

    if context.listed is not None:
        answered = set(context.listed)
    elif context.requested is not None:
        answered = set(context.requested)
    else:
        answered = upload.keys() - returned

    start = _starting_point(context, shown, answered)
    erased = {index for index, mark in start.items() if mark and index not in upload}
    erased |= {index for index in context.own_drafts if index not in upload}
    touched = (upload.keys() - returned) | erased
    drafts = sorted(
        index
        for index in touched - answered
        if upload.get(index, {}) not in (context.confirmed.get(index), context.drafts.get(index))
    )

    trusts_request = context.listed is None and context.requested is not None and not context.answered_before
    if trusts_request and not touched & answered and any(index in upload for index in drafts):
        return SliceDecisions({}, drafts, [], missed=sorted(answered))

    flagged = answered & set(context.overtaken)
    return SliceDecisions(
        {index: _origin(context, index) for index in sorted(answered - flagged)}, drafts, sorted(flagged)
    )


def _starting_point(context: SubmissionContext, shown: Sequence[SliceHashes], answered: Collection[int]) -> SliceHashes:
    """The sent mask that the upload was edited from, going by the slices that came back unchanged.

    If none did, the client began with a blank mask, and its blank slices are not erasures.
    """
    telling = {
        index: mark
        for index, mark in context.upload.items()
        if index not in answered and mark != context.confirmed.get(index)
    }
    matches = [sum(marks.get(index) == mark for index, mark in telling.items()) for marks in shown]
    return shown[matches.index(max(matches))] if any(matches) else {}


def _origin(context: SubmissionContext, index: int) -> Origin:
    predictions = [sent.predicted.get(index, {}) for sent in context.sent if sent.predicted is not None]
    if context.upload.get(index, {}) in predictions:
        return "accepted"
    return "corrected" if predictions and predictions[0] else "drawn"
