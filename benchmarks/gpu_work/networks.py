"""Check the quick model's encoder against the CPU's, and that a study teaches its network on the device."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from gpu_work.plan import GENERATED, TINY_CONF
from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import Case, pair
from nextslice.benchmark.replay import ReplayClient
from nextslice.images.intensity import Intensity
from nextslice.model.inference.model import Model
from nextslice.model.networks.devices import CPU, choose_device
from nextslice.model.quick.encoder import Encoder

FEATURE_TOLERANCE = 0.05
LABELS_A_ROUND = 4


def encoder_agrees(case: Case, weights: Path, device: torch.device) -> bool:
    voxels = case.image.read().voxels
    intensity = [Intensity.of(channel) for channel in voxels]
    ours, exact = (Encoder(weights, each).encode(voxels[..., 0], intensity).patches for each in (device, CPU))
    gap = np.linalg.norm(ours.astype(float) - exact) / np.linalg.norm(exact.astype(float))
    print(f"DINOv2's features differ from the CPU's by {gap:.3%} (at most {FEATURE_TOLERANCE:.0%})")
    return bool(gap <= FEATURE_TOLERANCE)


def teaches(cases: list[Case], images: Path, conf: dict[str, object]) -> bool:
    """Run two rounds. The second also checks the quick model against the network."""
    with tempfile.TemporaryDirectory() as state, ReplayClient(images, conf | {"state_dir": state}) as client:
        client.wait()
        annotator = SimulatedAnnotator(client, cases)
        taught = []
        for number in (1, 2):
            for case in cases[(number - 1) * LABELS_A_ROUND : number * LABELS_A_ROUND]:
                annotator.label(case.name, [0])
            if (task := client.train()).status != "DONE":
                sys.exit(f"Round {number} did not finish: {task.details[-1]}")
            [file] = Path(state).glob(f"rounds/{number:04d}/model.safetensors")
            words = Model.load(file, CPU).card.choices.get("teaching", "")
            print(f"Round {number} on {client.round(number).device}: {words}")
            taught.append("also taught on" in words and "taught on 0 " not in words)
    return any(taught)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generated", type=Path, help="what gpu_work.generated wrote")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true")
    given = parser.parse_args()
    frames, weights = given.generated / "frames", given.generated / "weights"
    cases = pair(frames / "images", frames / "labels", [GENERATED["frames"]])
    conf: dict[str, object] = {"labels": GENERATED["frames"], "device": given.device, "weights": weights}
    conf |= {"auto_train": False, "draw_map": False, "validation": False, "sam": False}
    conf |= TINY_CONF if given.tiny else {}
    agrees = encoder_agrees(cases[1], weights, choose_device(given.device))
    if not (teaches(cases, frames / "images", conf) and agrees):
        sys.exit("The results are wrong on this device.")


if __name__ == "__main__":
    main()
