"""Train nnU-Net 2D on a default run's labels for a multiple of that run's seconds, and judge it on the same cases."""

import argparse
import hashlib
import json
import os
import shutil
from pathlib import Path

DATA_SET = "Dataset501_Picks"
PROCESSES = 8
SECONDS_BETWEEN_SAVES = 30
TINY_SHARE = 0.1
"""Of the seconds."""


def compare(given: argparse.Namespace) -> None:
    # nnU-Net's workers import this module anew, and it reads a part of its environment when it is imported.
    import torch

    from gpu_work import nnunet_training
    from gpu_work.picks import DefaultRun
    from nextslice.durable import write_text

    run = DefaultRun.of(given.run, given.data)
    made_from = hashlib.sha256(b"".join((given.run / name).read_bytes() for name in ("picks.csv", "timings.csv")))
    seal = given.work / f"prepared-{made_from.hexdigest()[:16]}"
    if not seal.exists():
        for old in ("raw", "preprocessed", "results"):
            shutil.rmtree(given.work / old, ignore_errors=True)
            (given.work / old).mkdir(parents=True)
        run.export(given.work / "raw" / DATA_SET)
        nnunet_training.prepare(DATA_SET, run.axis, 1 if given.tiny else PROCESSES)
        seal.touch()

    torch.set_num_threads(1)  # as its own command does with a GPU
    share = TINY_SHARE if given.tiny else 1
    seconds = share * given.factor * run.seconds
    trainer = nnunet_training.new_trainer(DATA_SET, torch.device(given.device))
    checkpoint = given.work / "results" / f"{given.factor}x.pt"
    steps = nnunet_training.train(trainer, seconds, checkpoint, given.clock, saves_every=share * SECONDS_BETWEEN_SAVES)
    row = {
        "labels": int(run.last_row["labelled_slices"]),
        "default_dice": run.last_row["dice"],
        "default_seconds": run.seconds,
        "dice": run.dice_of(nnunet_training.predictor_of(trainer)),
        "seconds": seconds,
        "steps": steps,
        "batch": trainer.batch_size,
        "patch": trainer.configuration_manager.patch_size,
        "compiled": os.environ["nnUNet_compile"],  # noqa: SIM112
    }
    write_text(given.out, json.dumps(row) + "\n")
    print(row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True, help="a benchmark folder with one run")
    parser.add_argument("--data", type=Path, required=True, help="holds that run's images/ and labels/")
    parser.add_argument("--factor", type=int, required=True)
    parser.add_argument("--work", type=Path, required=True, help="for nnU-Net's folders and the checkpoint")
    parser.add_argument("--clock", type=Path, required=True, help="is told the seconds that the checkpoint holds")
    parser.add_argument("--out", type=Path, required=True, help="for the result, as JSON")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true")
    given = parser.parse_args()
    os.environ.update({f"nnUNet_{name}": str(given.work / name) for name in ("raw", "preprocessed", "results")})
    # Compiling would be done again in every call, and is not counted as training.
    for key, value in {"nnUNet_compile": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}.items():
        os.environ.setdefault(key, value)
    compare(given)


if __name__ == "__main__":
    main()
