"""What an image id in a call stands for."""

from dataclasses import dataclass

from nextslice.dataset.cases import Case, Volume
from nextslice.errors import ConflictError, NotFoundError
from nextslice.labels.assignments import Assignment, Purpose


@dataclass(frozen=True)
class ImageRef:
    """A volume, perhaps reached by way of an assignment."""

    name: str
    volume: Volume
    case: Case | None
    """None if the assignment's image has since changed or gone."""
    assignment: Assignment | None = None

    @property
    def is_blind(self) -> bool:
        """Whether it is a second reading, which is shown neither the label nor a prediction that learnt from it."""
        return self.assignment is not None and self.assignment.purpose is Purpose.SECOND_READING

    @property
    def is_for_signing(self) -> bool:
        return self.assignment is not None and self.assignment.purpose is Purpose.SIGN_OFF

    def on_disk(self) -> Case:
        if self.case is None:
            raise ConflictError(f"{self.name} has changed or gone since it was requested. Ask for another sample.")
        return self.case

    def check_slice(self, index: int) -> None:
        if not 0 <= index < self.volume.slices:
            raise NotFoundError(f"There is no slice {index}. Those of {self.name} are 0 to {self.volume.slices - 1}.")
