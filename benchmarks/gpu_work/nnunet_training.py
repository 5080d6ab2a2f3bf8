# mypy: disable-error-code="import-not-found"
"""nnU-Net 2D with its own plan, network, loss, sampling and augmentation, trained by the clock.

It has no validation epochs, and its learning rate decays with the seconds in place of the epochs.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.paths import nnUNet_preprocessed, nnUNet_raw
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from nextslice.arrays import Mask
from nextslice.durable import replacing, write_text
from nextslice.images.image import Image

PLANS = "nnUNetPlans"


def prepare(name: str, axis: int, processes: int) -> None:
    """Plan and preprocess an exported data set, to be sliced along the axis that its labels were drawn on.

    Left to itself, nnU-Net slices along the coarsest axis, which may cut every labelled slice into lines.
    """
    file = Path(nnUNet_raw, name, "dataset.json")
    reader = {"overwrite_image_reader_writer": "NibabelIO"}  # a bare host has no SimpleITK
    write_text(file, json.dumps(json.loads(file.read_bytes()) | reader))
    DatasetFingerprintExtractor(name, processes).run(overwrite_existing=False)  # the export's own is kept, for a CT
    order = [2 - axis, *(other for other in range(3) if other != 2 - axis)]  # it counts z first
    planner = ExperimentPlanner(name)
    planner.determine_transpose = lambda: (order, np.argsort(order).tolist())
    planner.plan_experiment()
    DefaultPreprocessor(verbose=False).run(name, "2d", PLANS, processes)


def new_trainer(name: str, device: torch.device) -> Any:
    plans, description = (
        json.loads(Path(nnUNet_preprocessed, name, f"{file}.json").read_bytes()) for file in (PLANS, "dataset")
    )
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True  # as its own command sets
    trainer = nnUNetTrainer(plans | {"continue_training": False}, "2d", "all", description, device)
    trainer.initialize()
    return trainer


def train(trainer: Any, seconds: float, checkpoint: Path, clock: Path, *, saves_every: float) -> int:
    """Go on from the checkpoint until it has trained for `seconds`, and return its steps.

    The clock stands during a process's first step, in which cuDNN tries its kernels, and while a checkpoint is saved.
    """
    parts = {"network": trainer.network, "optimiser": trainer.optimizer}
    if trainer.grad_scaler:
        parts["scaler"] = trainer.grad_scaler
    spent, steps = 0.0, 0
    if checkpoint.exists():
        kept = torch.load(checkpoint, map_location=trainer.device)
        spent, steps = kept["seconds"], kept["steps"]
        for key, part in parts.items():
            part.load_state_dict(kept[key])
        print(f"Going on after {spent:.1f} of {seconds:.1f} s")
    if spent >= seconds:
        return steps
    batches, validation = trainer.get_dataloaders()
    _end_workers(validation)
    trainer.network.train()
    saved_at, is_warm = spent, False
    while spent < seconds:
        started = time.perf_counter()
        for group in trainer.optimizer.param_groups:
            group["lr"] = trainer.initial_lr * (1 - spent / seconds) ** trainer.lr_scheduler.exponent
        loss = trainer.train_step(next(batches))["loss"]  # this waits for the GPU
        spent += time.perf_counter() - started if is_warm else 0
        steps, is_warm = steps + 1, True
        if spent >= min(seconds, saved_at + saves_every):
            with replacing(checkpoint) as temporary:
                states = {key: part.state_dict() for key, part in parts.items()}
                torch.save(states | {"seconds": spent, "steps": steps}, temporary)
            write_text(clock, str(spent))
            saved_at = spent
            print(f"{spent:.1f} of {seconds:.1f} s: {steps} steps, loss {loss:.3f}")
    _end_workers(batches)
    return steps


def predictor_of(trainer: Any) -> Callable[[Image], Mask]:
    """Predict as nnU-Net does by default, with overlapping tiles and mirroring."""
    trainer.set_deep_supervision_enabled(False)
    mirrored = trainer.configure_rotation_dummyDA_mirroring_and_inital_patch_size()[-1]
    network = getattr(trainer.network, "_orig_mod", trainer.network)
    predictor = nnUNetPredictor(device=trainer.device, allow_tqdm=False)
    plans = trainer.plans_manager, trainer.configuration_manager
    predictor.manual_initialization(
        network, *plans, [network.state_dict()], trainer.dataset_json, "nnUNetTrainer", mirrored
    )

    def predict(image: Image) -> Mask:
        channels = np.arange(trainer.num_input_channels) % len(image.voxels)  # as the export repeats a grey frame
        voxels = np.nan_to_num(image.voxels[channels]).astype(np.float32).transpose(0, 3, 2, 1)
        spacing = image.layout.grid.spacing_mm[::-1].tolist()
        return predictor.predict_single_npy_array(voxels, {"spacing": spacing}).T.astype(np.uint8)

    return predict


def _end_workers(batches: Any) -> None:
    if hasattr(batches, "_finish"):
        batches._finish()
