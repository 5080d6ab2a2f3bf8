"""Adding a backup's labels to a state that was started empty, and so has given their ids to other labels."""

from contextlib import closing
from itertools import count
from pathlib import Path

from nextslice.dataset.state.database import Database
from nextslice.labels.class_changes import AddClass
from nextslice.labels.classes import ClassList
from nextslice.labels.copying import EventCopier, not_yet_copied
from nextslice.labels.events import Event
from nextslice.labels.index import LabelIndex
from nextslice.labels.labels import Labels


def append_labels(backup: Path, saved: list[Event], state: Path) -> int:
    """Add the backup's events after the state's own, under new ids, and return how many were missing."""
    with closing(Database(backup, read_only=True)) as database:
        old = Labels(database, backup)
        old.index = LabelIndex().after(*saved)
        classes = old.classes
    with closing(Database(state)) as database:
        labels = Labels(database, state)
        added = 0
        labels.catch_up()
        class_ids = _adopt_classes(classes, labels)
        numbers = count(labels.files.highest_id() + 1)
        for key, known in old.index.volumes.items():
            copier = EventCopier(labels, known.events, lambda: next(numbers))
            for event in not_yet_copied(known.events, labels.index.of(key)):
                copier.add(event.with_class_ids(class_ids), old.files.read(event))
                added += 1
    return added


def _adopt_classes(saved: ClassList, labels: Labels) -> dict[str, str]:
    """Add the backup's classes that the state lacks. Return the state's id for each of the backup's."""
    ids: dict[str, str] = {}
    for each in sorted(saved.classes, key=lambda each: len(saved.outer_classes(saved.numbers[each.id]))):
        if not (labels.classes.legend.find(each.name) or each.id in labels.classes.numbers):
            added = AddClass(name=each.name, parent=ids.get(each.parent or ""), code=each.code)
            labels.change_classes(added, author="restore")
        number = labels.classes.legend.find(each.name) or labels.classes.numbers[each.id]
        ids |= dict.fromkeys(each.ids, labels.classes.ids[number - 1])
    return ids
