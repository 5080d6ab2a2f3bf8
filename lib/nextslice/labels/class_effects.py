"""What a change of the classes does to the labels and signatures that there are."""

from pydantic import BaseModel

from nextslice.labels.classes import ClassList, LabelClass
from nextslice.labels.index import LabelIndex


class Effect(BaseModel, frozen=True):
    """The counts that a person is told before they change the classes. No change ever rewrites a label."""

    slices_unknown: int
    """Labelled slices that would say nothing about a class that they know now, or about one that is new."""
    signatures_ended: int
    signatures_back: int
    """Signatures that an earlier change ended, and that would be in force again."""


def effect_of(index: LabelIndex, old: ClassList, new: ClassList) -> Effect:
    """Compare what the labels know under two lists of classes."""
    unknown = ended = back = 0
    for known in index.volumes.values():
        for history in known.confirmed.values():
            labels = [(event.classes, event.answered) for event in history]
            lacked = old.unknown_to(labels)
            lacking = (new.classes[number - 1] for number in new.unknown_to(labels))
            if any(
                key not in old.ids or old.numbers[key] not in lacked for each in lacking for key in _parts(each, old)
            ):
                unknown += 1
        if known.signed(old) and not known.signed(new):
            ended += 1
        elif known.signed(new) and not known.signed(old):
            back += 1
    return Effect(slices_unknown=unknown, signatures_ended=ended, signatures_back=back)


def _parts(each: LabelClass, old: ClassList) -> list[str]:
    """Return the ids of the earlier classes that a class is made of, or its own if it is new."""
    return [key for key in each.ids if key in old.ids] or [each.id]
