"""A study's classes: naming and changing them, and how far each is labelled."""

from collections import Counter

from pydantic import BaseModel, ValidationError

from nextslice.dataset.settings import Settings
from nextslice.dataset.validation import as_clause
from nextslice.errors import UserError
from nextslice.labels.class_changes import AddClass, ClassChange
from nextslice.labels.class_effects import Effect
from nextslice.labels.classes import ClassList, LabelClass, free_colour
from nextslice.labels.labels import Labels
from nextslice.labels.service import AnnotationService


class ClassView(BaseModel, frozen=True):
    """A class as the pages show it."""

    id: str
    name: str
    colour: str
    value: int
    parent: str | None
    code: str
    merged: tuple[str, ...]
    former_names: tuple[str, ...]
    """With `merged`, these let an editor keep work that was drawn under an older list."""

    @classmethod
    def of(cls, each: LabelClass) -> "ClassView":
        return cls(**dict(each))


class ClassSummary(ClassView, frozen=True):
    """A class, with how far it is labelled."""

    has_example: bool
    missing_slices: int
    """Confirmed slices that say nothing about it."""
    merged_names: dict[str, str]
    """The name that each class in `merged` had, by its id."""


class ClassSummaries(BaseModel, frozen=True):
    """The study's classes."""

    revision: int
    max_classes: int
    next_colour: str
    """What a new class would get."""
    classes: list[ClassSummary]


class StudyClasses:
    """The command line may change the classes too, so `current` is asked anew for each piece of work."""

    def __init__(self, labels: Labels, service: AnnotationService, settings: Settings) -> None:
        self._labels = labels
        self._service = service
        self._settings = settings

    @property
    def current(self) -> ClassList:
        return self._labels.classes

    @property
    def are_named(self) -> bool:
        return self._labels.has_classes

    def name(self, labels: str, *, author: str) -> None:
        """Give a new study its classes, written as in the `labels` setting."""
        try:
            given = Settings.model_validate({"labels": labels})
            for name in given.labels or ():
                AddClass(name=name)
        except ValidationError as error:
            raise UserError(f"These classes cannot be used: {as_clause(error.errors()[0])}.") from None
        limit = self._settings.MAX_CLASSES
        self._service.name_classes(given.labels, given.label_values, max_classes=limit, author=author)

    def change(self, change: ClassChange, *, author: str, revision: int | None = None) -> None:
        """Apply a change. With `revision`, it is refused if the classes have changed since that one."""
        self._service.change_classes(change, author=author, revision=revision)

    def effect_of(self, change: ClassChange) -> Effect:
        """Say what a change would do to the labels and signatures."""
        return self._labels.effect_of(change)

    def summaries(self) -> ClassSummaries:
        now = self._labels.now()
        drawn = self._labels.drawn_ids()
        missing = Counter[int]()
        for numbers, slices in Counter(numbers for _, _, numbers in now.missing_classes()).items():
            missing.update(dict.fromkeys(numbers, slices))
        classes = [
            ClassSummary(
                **dict(each),
                has_example=not drawn.isdisjoint(each.ids),
                missing_slices=missing[number],
                merged_names={key: self._labels.merged_name(key) for key in each.merged},
            )
            for number, each in enumerate(now.classes.classes, 1)
        ]
        return ClassSummaries(
            revision=now.classes.revision,
            max_classes=now.classes.max_classes,
            next_colour=free_colour(now.classes.classes),
            classes=classes,
        )
