"""A labelled set's slices in memory, for the benchmarks that need no server."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch

from nextslice.arrays import Array
from nextslice.benchmark.cases import Case, pair
from nextslice.benchmark.splits import hold_out
from nextslice.images.slicing import Slicing
from nextslice.images.summary import intensities
from nextslice.model.inference.model import Model, ModelCard, ModelClass
from nextslice.model.inference.plan import Plan
from nextslice.model.inference.prediction import NetworkInputs, Scan
from nextslice.model.networks.devices import choose_device, mixed_precision
from nextslice.model.training.examples import Example, Target
from nextslice.model.training.recipes import Recipe, recipe_for
from nextslice.model.training.trainer import train

DEVICE = choose_device("auto")
RECIPE = recipe_for("default", gpu=DEVICE.type == "cuda")


def pool_cases(data: Path, classes: str) -> list[Case]:
    """Return a labelled set's cases, without the test patients of `nextslice benchmark`."""
    return hold_out(pair(data / "images", data / "labels", classes.split(",")))[0]


class Slices:
    """All slices of the cases, prepared for a network and numbered from 0, volume after volume."""

    def __init__(self, cases: Sequence[Case], plan: Plan | None = None) -> None:
        self.cases, self.volumes = cases, [case.image.read() for case in cases]
        self.slicings = [Slicing.of(case.layout.grid, case.axis) for case in cases]
        self.plan = plan or Plan.of(self.slicings, list(map(intensities, self.volumes)), max_size=RECIPE.max_size)
        self.places = [(number, index) for number, case in enumerate(cases) for index in case.slices]
        self.truths = [slicing.stack(case.truth()) for case, slicing in zip(cases, self.slicings, strict=True)]
        self.boxes = [self.plan.box(self.slicings[number]) for number, _ in self.places]
        self.images: list[Array] = [
            image
            for volume, slicing in zip(self.volumes, self.slicings, strict=True)
            for image in NetworkInputs(self.plan, Scan(volume.voxels, slicing))[:].half().numpy()
        ]
        classes = tuple(ModelClass(id=name, name=name, value=n) for n, name in enumerate(cases[0].classes, 1))
        self.card = ModelCard(architecture=RECIPE.architecture, plan=self.plan, classes=classes, blends_slices=True)

    def example(self, row: int, mask: Array | None = None) -> Example:
        """Return a slice as a training example, with its true mask unless another is given."""
        number, index = self.places[row]
        answered = range(1, len(self.card.classes) + 1)
        mask = self.truths[number][index] if mask is None else mask
        return Example(self.images[row], Target.of(mask, answered, self.plan, self.boxes[row]))

    def examples(self, rows: Iterable[int]) -> list[Example]:
        return [self.example(row) for row in rows]

    def untrained(self, seed: int) -> Model:
        return Model.new(self.card, seed=seed, device=DEVICE)


def trained(start: Model, examples: Sequence[Example], seed: int, recipe: Recipe = RECIPE) -> Model:
    return Model(start.card, train(start.network, examples, recipe, seed=[seed], first=False, progress=quiet)[0])


def bare_pass(network: torch.nn.Module, batches: Iterable[torch.Tensor]) -> None:
    with mixed_precision(DEVICE):
        for batch in batches:
            network(batch)


def quiet(done: int, total: int) -> None:
    pass


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started
