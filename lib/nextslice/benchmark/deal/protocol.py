"""The settings of a benchmark with the recipe `deal` or `deal-paper`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from nextslice.benchmark.cases import Case
from nextslice.benchmark.deal.variants import MASKS_ONLY, SERVED, VARIANTS
from nextslice.benchmark.protocol import Protocol
from nextslice.deal.class_table import read_classes
from nextslice.errors import UserError
from nextslice.images.masks.legend import name_key

CYCLE_SHARE = 0.1


class DealProtocol(Protocol, frozen=True):
    """Starts from each frame's class and no mask, and asks only for frames that show the target."""

    recipes = ("deal", "deal-paper")
    path_keys = (*Protocol.path_keys, "class_table")
    reserved_conf = (*Protocol.reserved_conf, "classes", "weak_labels", "pseudo_labels", "gate", "ablation")

    class_table: Path | None = None
    tuning_masks: int = Field(0, ge=0)

    @classmethod
    def defaults(cls, recipe: str) -> dict[str, object]:
        return {"strategies": ("random", "deal"), "rounds": 3}

    def known_strategies(self) -> list[str]:
        return list(VARIANTS)

    def start_slices(self, pool_size: int) -> int:
        return 0

    def image_classes(self, cases: Sequence[Case]) -> dict[str, str]:
        """Read the class table. Rows without an image do no harm here, but every image needs a class."""
        names = {case.name: case.name for case in cases}
        targets = self.server_settings().model_dump()["targets"]
        found = read_classes(self.class_table, names, cases[0].classes[0], targets)
        if problems := [skipped for skipped in found.skipped if skipped.file in names]:
            raise UserError(f"{problems[0].file}: {problems[0].reason}. {len(problems)} image(s) have no class.")
        return found.of

    def pool_size(self, pool: Sequence[Case], image_classes: Mapping[str, str]) -> int:
        targets = target_frames(image_classes, pool[0].classes[0])
        return sum(case.name in targets for case in pool)

    def for_pool(self, pool_size: int) -> Self:
        if "batch_size" in self.model_fields_set:
            return self
        return self.model_copy(update={"batch_size": max(2, round(CYCLE_SHARE * pool_size))})

    @model_validator(mode="after")
    def _fits_the_recipe(self) -> Self:
        if len(self.classes or ()) != 1:
            raise ValueError("the recipe deal needs the name of its one class in classes")
        if self.random_rounds:
            raise ValueError("random_rounds does not work with the recipe deal")
        if MASKS_ONLY in self.strategies and SERVED not in self.strategies:
            raise ValueError(f"{MASKS_ONLY} is given the masks that {SERVED} asks for, so it needs that too")
        return self


def target_frames(image_classes: Mapping[str, str], target: str) -> set[str]:
    """Return the names of the frames whose class is `target`."""
    return {name for name, shown in image_classes.items() if shown == name_key(target)}
