"""The list itself. A step's name begins with the number of its part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_work.steps import Benchmark, Group, Making, Step, Training

BENCHMARKS = Path(__file__).resolve().parents[1]
ATTO, TINY = "convnext_atto.d2_in1k", "convnext_tiny.in12k_ft_in1k"
DINO, RESNET = "vit_small_patch14_dinov2.lvd142m", "resnet18.a1_in1k"
SETS = {
    "kvasir_seg": "polyp",
    "busi": "lesion",
    "openkbp_neck": "brainstem,cord,rightparotid,leftparotid,mandible",
    "dsb_nuclei": "nucleus",
    "promise12": "prostate",
    "msd_heart": "atrium",
    "msd_hippocampus": "anterior,posterior",
    "lgg_flair": "abnormality",
}
WITHOUT_ENCODER = {"msd_hippocampus"}
"""Its slices are so small that the default is the plain U-Net, whatever the encoder."""
GENERATED = {"frames": "blot", "volumes": "organ,lesion"}
FACTORS = (1, 10)
"""nnU-Net's seconds of training, as multiples of the default's."""
HEAVY_JOBS = 2
"""One of the papers' runs keeps a GPU busy for minutes. With more at once, none would end within a call."""
TINY_RUN = {"seeds": 1, "rounds": 1, "batch-size": 2}
TINY_CONF = {"steps": 2, "max_size": 32}
Options = Mapping[str, object]


@dataclass(frozen=True)
class Plan:
    """Makes the steps from the command's options. A tiny list takes its images and weights from `generated`."""

    out: Path
    work: Path
    data: Path
    weights: Path
    device: str
    jobs: int
    is_tiny: bool

    @property
    def sets(self) -> Mapping[str, str]:
        """The classes of each data set."""
        return GENERATED if self.is_tiny else SETS

    @property
    def generated(self) -> Path:
        return self.work / "generated"

    def groups(self) -> list[Group]:
        defaults = [self._default(name, is_larger=is_larger) for name in self.sets for is_larger in (False, True)]
        return [
            Group(self._checks()),
            Group(defaults, self.jobs),
            Group([step for name in self.sets for step in self._against_nnunet(name)]),
            Group(self._papers()),
        ]

    def _checks(self) -> list[Step]:
        """These need no data and no pretrained weights."""
        tests = ["-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", "-o", "addopts="]
        size = ["--device", self.device, *(["--tiny"] if self.is_tiny else [])]
        strategies = "served" if self.is_tiny else "served,deal,coreset-features,vaal,core-gcn,ggs"
        conf = TINY_CONF if self.is_tiny else {"steps": 50}
        return [
            Step("1-tests", [*tests, BENCHMARKS.parent / "tests/gpu"]),
            Step("1-speeds", [BENCHMARKS / "gpu.py", *size]),
            Making("1-inputs", ["-m", "gpu_work.generated", self.generated], product=self.generated),
            Step("1-networks", ["-m", "gpu_work.networks", self.generated, *size], [self.generated]),
            self._benchmark(
                "1-deal",
                "deal-defaults",
                "frames",
                {**TINY_RUN, "batch-size": 4, "strategies": strategies, "classes": GENERATED["frames"]},
                {**conf, "classifier_steps": conf["steps"]},
                networks=[ATTO, DINO],
                jobs=1 if self.is_tiny else self.jobs,
            ),
        ]

    def _default(self, data: str, *, is_larger: bool) -> Step:
        return self._to_48_labels(
            f"2-{'larger' if is_larger else 'default'}-{data}", data, {}, {"encoder": "tiny"} if is_larger else {}
        )

    def _against_nnunet(self, data: str) -> list[Step]:
        """The default runs once more: alone, so that its seconds count, and on whole slices, which picks.csv names."""
        conf = {"request_parts": "false", "threads": 1 if self.is_tiny else 8}
        steps: list[Step] = [timed := self._to_48_labels(f"3-timed-{data}", data, {"seeds": 1}, conf)]
        for factor in FACTORS:
            name = f"3-nnunet-{factor}x-{data}"
            work = self.work / "nnunet" / data
            clock = work / "results" / f"{factor}x.txt"
            arguments = [
                *("-m", "gpu_work.nnunet", "--run", timed.out, "--data", self._folder_of(data), "--factor", factor),
                *("--work", work, "--clock", clock, "--out", self.out / f"{name}.json"),
                *("--device", self.device, *(["--tiny"] if self.is_tiny else [])),
            ]
            needs = [timed.out / "results.csv", self._folder_of(data)]
            steps.append(Training(name, arguments, needs, clock=clock))
        return steps

    def _to_48_labels(self, name: str, data: str, options: Options, conf: Options) -> Benchmark:
        options = {"classes": self.sets[data], **options, **(TINY_RUN if self.is_tiny else {})}
        conf = {**conf, **(TINY_CONF if self.is_tiny else {})}
        return self._benchmark(
            name, "gpu-default", data, options, conf, networks=[TINY if "encoder" in conf else ATTO, DINO]
        )

    def _papers(self) -> list[Step]:
        """Each paper's method beside `random` comes first. The other strategies and the ceiling join its folder."""
        if self.is_tiny:
            run = {**TINY_RUN, "no-ceiling": None, "start-size": 4, "strategies": "entropy"}
            small = {**TINY_CONF, "width": 4}
            deal = {**small, "stages": 1, "classifier_steps": 2}
            deal_run = {**TINY_RUN, "no-ceiling": None, "strategies": "deal", "folds": 1, "classes": "blot"}
            return [
                self._benchmark("4-prostate", "decathlon-prostate", "volumes", run, small),
                self._benchmark("4-deal", "wcebleedgen-full", "frames", deal_run, deal, networks=[ATTO, DINO, RESNET]),
            ]
        # Our heart set has every third slice, so the paper's 50 batches of 16 would be more than its pool.
        studies: list[tuple[str, str, str, Options, Options, str]] = [
            ("4-prostate", "decathlon-prostate", "promise12", {"classes": "prostate"}, {}, "entropy,entropy-umap"),
            ("4-heart", "decathlon-heart", "msd_heart", {"batch-size": 5}, {"candidates": 8}, "entropy,entropy-umap"),
            ("4-deal", "wcebleedgen-full", "wcebleedgen", {}, {}, "deal"),
        ]
        steps: list[Step] = []
        for stage in ("", "-others", "-ceiling"):
            for name, study, data, options, conf, own in studies:
                options = {**options, "ceiling" if stage == "-ceiling" else "no-ceiling": None}
                options |= {} if stage else {"strategies": f"random,{own}"}
                networks = [ATTO, DINO, RESNET] if own == "deal" else []
                steps.append(
                    self._benchmark(name, study, data, options, conf, networks=networks, jobs=HEAVY_JOBS, stage=stage)
                )
        return steps

    def _benchmark(
        self,
        name: str,
        study: str,
        data: str,
        options: Options,
        conf: Options,
        *,
        networks: Sequence[str] = (),
        jobs: int = 1,
        stage: str = "",
    ) -> Benchmark:
        """An option whose value is None is a flag."""
        folder = self._folder_of(data)
        weights = self.generated / "weights" if data in GENERATED else self.weights
        needs = [folder / "images", folder / "labels", *(weights / each / "model.safetensors" for each in networks)]
        options = {**options, "images": folder / "images", "labels": folder / "labels", "out": self.out / name}
        if name.endswith("deal"):
            options["class-table"] = folder / "classes.csv"
            needs.append(folder / "classes.csv")
        arguments: list[object] = ["-m", "nextslice", "benchmark", BENCHMARKS / f"studies/{study}.toml", "--replay"]
        for key, value in (options | {"jobs": min(jobs, self.jobs)}).items():
            arguments += [f"--{key}"] if value is None else [f"--{key}", value]
        for key, value in {**conf, "device": self.device, "weights": weights}.items():
            arguments += ["--conf", key, value]
        return Benchmark(name + stage, arguments, needs, out=self.out / name, starts=self.work / "starts" / name)

    def _folder_of(self, data: str) -> Path:
        return (self.generated if data in GENERATED else self.data) / data
