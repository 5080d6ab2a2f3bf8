"""A finished run of the default: its labels as an nnU-Net data set, its seconds, and its test cases."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

from nextslice import cli
from nextslice.arrays import Mask
from nextslice.benchmark.design import Design
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.interface import StudyClient
from nextslice.benchmark.registry import read_protocol
from nextslice.benchmark.results import Results
from nextslice.benchmark.session import RunSpec, Slot, open_session
from nextslice.benchmark.workspace import Workspace
from nextslice.errors import UserError
from nextslice.images.formats.files import read_file
from nextslice.images.image import Image
from nextslice.spreadsheets import from_text


@dataclass(frozen=True)
class _Rival:
    """Takes a study's place before the benchmark's evaluator."""

    predict: Callable[[Image], Mask]

    def infer(self, image: Path) -> Mask:
        return self.predict(read_file(image))


@dataclass(frozen=True)
class DefaultRun:
    """A benchmark folder that holds one run."""

    results: Results
    design: Design

    @classmethod
    def of(cls, folder: Path, data: Path) -> Self:
        results = Results(folder)
        record = results.study()
        design = Design.of(
            read_protocol(None, record.settings | {"images": data / "images", "labels": data / "labels"})
        )
        if design.data_digest != record.data_digest:
            raise UserError(f"{folder} holds results for other images or masks than those in {data}.")
        if len(results.finished_runs()) != 1 or (results.table("picks")["labelled_share"] < 1).any():
            raise UserError(f"{folder} must hold one finished run, on whole slices.")
        return cls(results, design)

    @property
    def seconds(self) -> float:
        """Of all its rounds' training, with preparing the pool and teaching."""
        return float(self.results.table("timings")["train"].sum())

    @property
    def last_row(self) -> dict[str, float]:
        return self.results.table("results").iloc[-1].to_dict()

    @property
    def axis(self) -> int:
        """The one that its slices lie along."""
        [axis] = {case.axis for case in self.design.folds[0].pool}
        return axis

    def export(self, out: Path) -> None:
        """Label the same slices in a new study, and export that as a user does."""
        design = self.design
        picks = self.results.table("picks")
        spec = RunSpec(design.protocol, design.classes, design.folds[0], 0, design.start_slices)
        conf: dict[str, object] = {"strategy": "random", "device": "cpu", "quick_model": False, "sam": False}
        with tempfile.TemporaryDirectory() as scratch:
            workspace = Workspace(Path(scratch))
            with open_session(spec, Slot(replay=True, workspace=workspace), conf) as session:
                for name, slices in picks.groupby("case")["slice"]:
                    session.annotator.label(from_text(name), slices.tolist())
                study = [workspace.pool(spec.fold), "--state-dir", session.folder / "state"]
                cli.main([str(word) for word in ("export", *study, "--format", "nnunet", "--out", out)])

    def dice_of(self, predict: Callable[[Image], Mask]) -> float:
        """Judge another model as the run's own was judged."""
        with tempfile.TemporaryDirectory() as folder:
            return Evaluator(cast(StudyClient, _Rival(predict)), self.design.folds[0].test, Path(folder)).dice()
