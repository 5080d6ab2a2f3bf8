"""What it takes to confirm an earlier version of a slice again, or its draft."""

from collections.abc import Collection

import numpy as np

from nextslice.errors import ConflictError, UserError
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.events import Entry, Event, Hint, Island, MaskEvent
from nextslice.labels.index import VolumeLabels, stacked
from nextslice.labels.labels import LabelView
from nextslice.labels.supervision import SliceHistory


def restored_version(event: Event, slices: Collection[int] | None, base: int | None, labels: LabelView) -> Annotation:
    """Return an earlier event's slices as a new answer: by default, those that it confirmed or is in conflict on."""
    old = _with_label(event)
    chosen = sorted([*old.confirmed, *old.flagged] if slices is None else slices)
    if not chosen:
        raise UserError(f"Version {old.id} confirmed no slice. Name those to take from it in `slices`.")
    if not old.is_whole and (absent := set(chosen) - old.entries.keys()):
        raise UserError(f"Version {old.id} says nothing about slice {min(absent)}.")
    known = labels.index.of(old.volume.key)
    stored = labels.stored(old)
    blank = np.zeros(old.volume.plane_shape, np.uint8)
    answers = {}
    for index in chosen:
        entry = old.entries.get(index, Entry(outcome="draft"))
        under = _under(known, old, index)
        ids = None if under is None else tuple(each.id for each in under)
        answers[index] = SliceAnswer("restored", base, region=entry.region, is_rough=entry.is_rough, under=ids)
    return Annotation({index: stored.get(index, blank) for index in chosen}, old.classes, old.answered, answers)


def accepted_draft(known: VolumeLabels, index: int, number: int, base: int | None, labels: LabelView) -> Annotation:
    """Return a slice's draft as a new answer. `number` is the event whose draft was looked at."""
    history = known.drafts.get(index)
    if not history or history[-1].id != number:
        raise ConflictError(f"The draft on slice {index} has changed or been settled since.")
    answered = {key for event in history for key in event.answered}
    # A class that has been merged since keeps the id that the draft knew it by.
    ids = [next((key for key in each.ids if key in answered), each.id) for each in labels.classes.classes]
    entries = [event.entries[index] for event in history]
    region = entries[-1].region if all(entry.region for entry in entries) else None
    answer = SliceAnswer("restored", base, region=region, is_rough=any(entry.is_rough for entry in entries))
    return Annotation({index: labels.label(history, index)}, ids, answered, {index: answer})


def history_if_restored(known: VolumeLabels, index: int, number: int) -> SliceHistory:
    """Return the label that a slice would have after restoring a version, or accepting its draft."""
    now = known.confirmed.get(index, ())
    draft = known.drafts.get(index)
    if draft and draft[-1].id == number:
        return stacked([*now, *draft], index)
    old = _with_label(known.event(number))
    under = _under(known, old, index)
    return stacked([*(now if under is None else under), old], index)


def _with_label(event: Event) -> MaskEvent:
    if not isinstance(event, MaskEvent) or isinstance(event, Island | Hint):
        raise UserError(f"Version {event.id} is of the kind `{event.kind}`, and holds no label.")
    return event


def _under(known: VolumeLabels, old: MaskEvent, index: int) -> list[MaskEvent] | None:
    """Return what a version that covered a part of a slice lies on again. None leaves it on the present label.

    Outside that part, the slice goes back to what it then was, even if that is unknown. Other classes' answers stay.
    """
    if index not in old.confirmed or not old.entries[index].region:
        return None
    then = known.history_at(index, old.id)[:-1]
    others = [event for event in known.confirmed[index] if not set(event.answered) <= set(old.answered)]
    return sorted({event.id: event for event in (*then, *others)}.values(), key=lambda event: event.id)
