"""The model as a MONAI bundle, which needs nothing of nextslice's."""

import importlib
import inspect
import json
import re
import shutil
import warnings
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor, nn

from nextslice import __version__
from nextslice.methods import stored_serving
from nextslice.model.inference.model import IN_BUNDLE, Model, ModelCard
from nextslice.model.inference.plan import SIZE_STEP, Box, Plan

FILES = Path(__file__).with_name("bundle_files")
COPIED = (
    *("arrays", "errors", "images.intensity", "images.slicing", "spreadsheets", "model.networks.devices"),
    *("model.inference.forward", "model.inference.plan", "model.inference.prediction"),
    *("model.inference.doubt", "model.inference.likeness", "model.inference.limits"),
)
"""The modules of the inference path. A bundle carries a copy of each, so that it gives the very same masks."""
EXTRAS = ("fire", "nibabel", "pillow", "itk")
SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"


class Logits(nn.Module):
    """The network as MONAI takes one: a tensor in, and one out."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images).logits


def write_bundle(model: Model, model_card: str, out: Path) -> None:
    """Write a bundle for a model that is on the CPU. The network goes as an exported graph, so it needs no code.

    Args:
        model_card: What is known of the model, in Markdown.
    """
    card = model.card
    network = Logits(stored_serving(model).for_any_image.network).eval()
    shutil.copytree(FILES, out, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    for module in COPIED:
        source = inspect.getsource(importlib.import_module(f"nextslice.{module}"))
        flattened = re.sub(r"^from nextslice\.(\w+\.)*", "from .", source, flags=re.MULTILINE)
        (out / "scripts" / f"{module.rpartition('.')[2]}.py").write_text(flattened, encoding="utf-8")
    (out / "requirements.txt").write_text(_requirements(), encoding="utf-8")
    model.save(out / IN_BUNDLE)
    (out / "docs" / "MODEL_CARD.md").write_text(model_card, encoding="utf-8")
    with warnings.catch_warnings(action="ignore"):  # of weights that lie channels-last, which it saves all the same
        torch.export.save(_exported(network, card.plan), out / "models/model.pt2")
    torch.save(network.state_dict(prefix="exported."), out / "models/model.pt")
    for name, content in (("metadata", _metadata(card)), ("plan", _plan(model))):
        (out / "configs" / f"{name}.json").write_text(json.dumps(content, indent=4) + "\n", encoding="utf-8")


def _exported(network: nn.Module, plan: Plan) -> torch.export.ExportedProgram:
    """Any number of slices goes in. On a large grid, a small scan gets a smaller window of it."""
    sizes = {0: torch.export.Dim("slices")}
    if not plan.stretch and Box(0, 0, 1, 1).window(plan.size) != Box(0, 0, *plan.size):
        for axis, name in ((2, "rows"), (3, "columns")):
            sizes[axis] = SIZE_STEP * torch.export.Dim(name, min=2)
    program = torch.export.export(network, (torch.zeros(2, plan.channels, *plan.size),), dynamic_shapes=(sizes,))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names this machine's folders
    return program


def _requirements() -> str:
    """MONAI sets no upper bound on PyTorch, and cannot import the newest. These two are known to work together."""
    release = version("torch").partition("+")[0]  # a suffix such as +cpu is of builds that PyPI does not have
    return f"monai[{','.join(EXTRAS)}]=={version('monai')}\ntorch=={release}\n"


def _plan(model: Model) -> dict[str, object]:
    card = model.card
    about = {"plane": card.plane or "axial", "blends_slices": card.blends_slices, "values": model.segmenter().values}
    experience = card.experience and asdict(replace(card.experience, cases=()))
    return asdict(card.plan) | about | {"experience": experience}


def _metadata(card: ModelCard) -> dict[str, object]:
    def tensor(kind: str, channels: list[str]) -> dict[str, object]:
        return {
            "type": "image",
            "format": kind,
            "num_channels": len(channels),
            "spatial_shape": card.plan.size,
            "dtype": "float32",
            "value_range": [],
            "is_patch_data": False,
            # A bundle's configuration takes a string that starts so for code, a reference or a file to include.
            "channel_def": {str(n): f" {name}" if name[0] in "$@%" else name for n, name in enumerate(channels)},
        }

    names = card.experience.channel_names if card.experience else ()
    channels = list(names) or [f"channel {n}" for n in range(card.plan.channels)]
    return {
        "schema": SCHEMA,
        "version": "1.0.0",
        "changelog": {"1.0.0": f"Exported by nextslice {__version__}"},
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {name: version("itk-core" if name == "itk" else name) for name in EXTRAS},
        "task": "Slice-wise segmentation",
        "description": "A 2D network from a nextslice study. For research; not a medical device.",
        "authors": "The study's annotators",
        "copyright": "The study's owner",
        "network_data_format": {
            "inputs": {"image": tensor("magnitude", channels)},
            "outputs": {"pred": tensor("segmentation", ["background", *(each.name for each in card.classes)])},
        },
    }
