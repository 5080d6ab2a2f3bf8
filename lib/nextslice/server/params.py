"""What clients send beside their files. Keys that we do not use are ignored, as viewers send many."""

from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, StrictInt, ValidationError, field_validator

from nextslice.dataset.people import PersonName
from nextslice.dataset.validation import in_words
from nextslice.errors import UserError
from nextslice.images.formats.files import MASK_SUFFIXES
from nextslice.labels.service import Sender
from nextslice.labels.uploads.volumes import UploadOptions


class Params(BaseModel, frozen=True, allow_inf_nan=False):
    """JSON that comes as a form field or a body, whose errors name the key at fault."""

    @classmethod
    def parse(cls, params: str | dict[str, Any] | None) -> Self:
        try:
            if isinstance(params, str):
                return cls.model_validate_json(params or "{}")
            return cls.model_validate(params or {})
        except ValidationError as error:
            raise UserError(in_words(error.errors()[0])) from None


class SampleParams(Params, frozen=True):
    """The params of Next Sample."""

    request_size: int | None = Field(None, ge=1, le=1000)
    download_by_ticket: bool = False


class TrainParams(Params, frozen=True):
    """The params of a round."""

    steps: int | None = Field(None, ge=1, le=10**7)
    score: bool = True


class InferParams(Params, frozen=True):
    """The params of an inference."""

    client_id: PersonName | Literal[""] | None = None
    consecutive_values: bool = False
    """Write the classes as 1, 2, ... whatever their mask values, which is how Slicer reads them."""
    result_extension: str | None = None
    embed: bool = False
    frame_requested_slices: bool = False

    @field_validator("result_extension")
    @classmethod
    def _writable(cls, suffix: str | None) -> str | None:
        if suffix and suffix.lower() not in MASK_SUFFIXES:
            raise ValueError(f"choose from {', '.join(MASK_SUFFIXES)}")
        return suffix and suffix.lower()


class LabelName(BaseModel, frozen=True):
    """One entry of `label_info`."""

    name: str
    idx: int | None = None


class ClickParams(InferParams, frozen=True):
    """The params of 3D Slicer's clicks and scribbles. Points are voxels, and `roi` has each axis's two ends."""

    label: str | None = None
    foreground: list[tuple[int, int, int]] = Field([], max_length=1000)
    background: list[tuple[int, int, int]] = Field([], max_length=1000)
    slice: int | None = None
    roi: tuple[int, int, int, int, int, int] | tuple[()] = ()
    selected_label_name: str | None = None
    label_info: list[LabelName] | None = None


class SubmitParams(Params, frozen=True):
    """The params of a submit, a restore, a skip or a decision on a draft."""

    slices: list[StrictInt] | Literal["all"] | None = None
    label_info: list[LabelName] | None = None
    client_id: PersonName | Literal[""] | None = None
    answer_id: str | None = Field(None, min_length=1, max_length=100)
    base: StrictInt | None = Field(None, ge=0)
    sign: bool = False
    rough: bool = False

    @property
    def names(self) -> list[str] | None:
        """What the values 1, 2, ... mean. Slicer's `idx` also counts segments that it left out, so order decides."""
        return None if self.label_info is None else [label.name for label in self.label_info]

    def sender(self, user: str | None) -> Sender:
        """Return who sent this. A login overrules what the client says."""
        return Sender(user or self.client_id or "unknown", self.answer_id)

    def options(self, user: str | None) -> UploadOptions:
        """Slicer sends `label_info` with every mask, and can send neither `slices` nor `base`."""
        if self.sign and self.slices not in (None, "all"):
            raise UserError("Only a whole case can be signed, and the field slices names only some of it.")
        if self.sign and self.rough:
            raise UserError("A signature vouches for every edge, so it cannot be rough.")
        is_viewer = self.label_info is not None and self.slices is None and self.base is None
        return UploadOptions(self.slices, self.base, user or self.client_id, is_viewer, self.sign, self.rough)

    @field_validator("slices", mode="before")
    @classmethod
    def _list_or_all(cls, slices: object) -> object:
        if slices not in (None, "all") and not (isinstance(slices, list) and all(type(i) is int for i in slices)):
            raise ValueError('give a list of slice numbers, or "all"')
        return slices

    @field_validator("label_info")
    @classmethod
    def _in_order(cls, labels: list[LabelName] | None) -> list[LabelName] | None:
        numbers = [label.idx for label in labels or () if label.idx is not None and label.name != "background"]
        if any(first >= second for first, second in pairwise(numbers)):
            raise ValueError("its idx values contradict its order; list the classes in the order of their values")
        return labels
