"""What a submit means.

A viewer uploads a whole volume and does not say which slices were looked at. The rest holds blanks
or unchecked predictions, so each slice is compared with what was asked for and what was sent.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from nextslice.annotations.served import Sent
from nextslice.annotations.slice_hashes import Marks

Origin = Literal["drawn", "corrected", "accepted", "imported", "restored"]


@dataclass(frozen=True)
class Evidence:
    """All marks are restricted to the classes that the upload answers for."""

    upload: Marks
    listed: Collection[int] | None = None
    """The upload's `slices` param."""
    requested: Collection[int] | None = None
    answered_before: bool = False
    overtaken: Collection[int] = ()
    """Slices that someone else confirmed while this request, whose lease has ended, was out."""
    sent: Sequence[Sent] = ()
    """Newest first."""
    confirmed: Marks = field(default_factory=dict)
    drafts: Marks = field(default_factory=dict)
    own_drafts: Collection[int] = ()
    """Drafts from an earlier upload for the same request."""


@dataclass(frozen=True)
class Verdict:
    confirmed: dict[int, Origin]
    drafts: list[int]
    flagged: list[int]
    """Late answers that are kept, but do not replace someone else's."""
    missed: list[int] = field(default_factory=list)
    """Requested slices that were left untouched while another was drawn on."""


def judge(evidence: Evidence) -> Verdict:
    upload = evidence.upload
    shown = [sent.shown for sent in evidence.sent]
    returned = {index for index, mark in upload.items() if any(marks.get(index) == mark for marks in shown)}

    if evidence.listed is not None:
        answered = set(evidence.listed)
    elif evidence.requested is not None:
        answered = set(evidence.requested)
    else:
        answered = upload.keys() - returned

    start = _starting_point(evidence, shown, answered)
    erased = {index for index, mark in start.items() if mark and index not in upload}
    erased |= {index for index in evidence.own_drafts if index not in upload}
    touched = (upload.keys() - returned) | erased
    drafts = sorted(
        index
        for index in touched - answered
        if upload.get(index, {}) not in (evidence.confirmed.get(index), evidence.drafts.get(index))
    )

    trusts_request = evidence.listed is None and evidence.requested is not None and not evidence.answered_before
    if trusts_request and not touched & answered and any(index in upload for index in drafts):
        return Verdict({}, drafts, [], missed=sorted(answered))

    flagged = answered & set(evidence.overtaken)
    return Verdict({index: _origin(evidence, index) for index in sorted(answered - flagged)}, drafts, sorted(flagged))


def _starting_point(evidence: Evidence, shown: Sequence[Marks], answered: Collection[int]) -> Marks:
    """The sent mask that the upload was edited from, going by the slices that came back unchanged.

    If none did, the client began with a blank mask, and its blank slices are not erasures.
    """
    telling = {
        index: mark
        for index, mark in evidence.upload.items()
        if index not in answered and mark != evidence.confirmed.get(index)
    }
    matches = [sum(marks.get(index) == mark for index, mark in telling.items()) for marks in shown]
    return shown[matches.index(max(matches))] if any(matches) else {}


def _origin(evidence: Evidence, index: int) -> Origin:
    predictions = [sent.predicted.get(index, {}) for sent in evidence.sent if sent.predicted is not None]
    if evidence.upload.get(index, {}) in predictions:
        return "accepted"
    return "corrected" if predictions and predictions[0] else "drawn"
