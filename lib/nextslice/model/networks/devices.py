"""Choosing a device, and living within its memory."""

import gc
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import torch

from nextslice.errors import UserError, command_line

logger = logging.getLogger(__name__)
T = TypeVar("T")

CPU = torch.device("cpu")
Progress = Callable[[int, int], None]
"""Called with how much is done, of how much. It may raise to stop the work."""
PIXELS_A_BATCH = {"cpu": 2**18, "cuda": 2**22}
"""A CPU is fastest on a few slices, which share each reading of the weights; a GPU, while it is kept full."""
GPU_BYTES_A_PIXEL = 2**12
"""A generous guess at what a pixel's activations take in a forward pass."""


def choose_device(name: str) -> torch.device:
    """Return the device for the `device` setting, and log why. A GPU must first run one convolution."""
    device = torch.device("cuda" if name == "auto" else name)
    remedy = None
    if device.type == "cpu":
        why = "as the settings say"
    elif (problem := _gpu_problem(device)) is None:
        why = f"{torch.cuda.get_device_name(device)}, which passed a test"
    elif name == "auto":
        device = CPU
        why = f"as {problem}"
        remedy = _remedy()
    else:
        raise UserError(f"device is {name}, but {problem}. {_remedy() or 'Set device to cpu.'}")
    is_fallback = name == "auto" and device.type == "cpu" and torch.cuda.device_count()
    precision = "bfloat16" if has_bfloat16(device) else "float32"
    logger.log(
        logging.WARNING if is_fallback else logging.INFO, "Using %s, %s. It trains in %s.", device, why, precision
    )
    if remedy:
        logger.warning("%s", remedy)
    return device


def _remedy() -> str | None:
    """Say how to get a PyTorch that runs on this machine's card. None if there is no card, or the build is right."""
    from nextslice import torch_builds  # an exported bundle has a copy of this file, and none of that one

    card = torch_builds.best_card()
    if card is None:
        return None
    if card.cuda_build is None:
        return f"The card cannot be used, as {card.obstacle}."
    if card.cuda_build == f"cu{torch.version.cuda}".replace(".", ""):
        return None
    if Path(sys.prefix, torch_builds.NOTE).exists():
        launcher = r".\run.cmd" if sys.platform == "win32" else "./run"
        command = f"{launcher} --torch {torch_builds.build_for(card)}"
    else:
        pins = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "torchvision")]
        options = ["--torch-backend", card.cuda_build, "--reinstall-package=torch", "--reinstall-package=torchvision"]
        command = command_line("uv", "pip", "install", "--python", sys.executable, *options, *pins)
    return f"The {card.name} needs another build of PyTorch. Stop nextslice, and run: {command}"


def _gpu_problem(device: torch.device) -> str | None:
    """PyTorch also lists a card that it has no kernels for, and fails only when the first one runs."""
    if (device.index or 0) >= (found := torch.cuda.device_count()):
        return f"PyTorch finds {found or 'no'} CUDA GPU here"
    try:
        ones = torch.ones(1, 1, 4, 4, device=device)
        torch.conv2d(ones, ones).item()
    except RuntimeError as error:
        return f"this build of PyTorch cannot run on the GPU ({str(error).strip().splitlines()[0]})"
    return None


def is_gpu_failure(error: BaseException) -> bool:
    """Return whether an error has left the process's CUDA context unusable, so that only a new process helps."""
    words = ("CUDA error", "CUDNN_STATUS", "CUBLAS_STATUS")
    return isinstance(error, RuntimeError) and any(word in str(error) for word in words)


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor from the CPU without waiting for the work that a GPU has queued."""
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()  # a copy from ordinary memory waits its turn
    return tensor.to(device, non_blocking=True)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For initialising a network, which draws from torch's global generator."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def mixed_precision(device: torch.device, *, enabled: bool = True) -> AbstractContextManager[object]:
    """Compute in bfloat16 where the device has it. It has float32's range, so no loss needs scaling."""
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_bfloat16(device))


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Return whether a device has instructions for bfloat16. Emulating them is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # Every CPU with AMX has these too. ATEN_CPU_CAPABILITY may keep PyTorch from using them.
    return torch.cpu._is_avx512_bf16_supported() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def prediction_batch(size: Sequence[int], device: torch.device) -> int:
    """Return how many slices of this size to run at once."""
    pixels = PIXELS_A_BATCH[device.type]
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        pixels = min(pixels, (torch.cuda.mem_get_info(device)[0] + unused) // GPU_BYTES_A_PIXEL)
    return max(1, pixels // (size[0] * size[1]))


def fitting_memory(work: Callable[[int], T], batch: int) -> T:
    """Run `work(batch)`, and again with half the batch for as long as the GPU's memory runs out."""
    while True:
        try:
            return work(batch)
        except torch.OutOfMemoryError as error:
            if batch == 1:
                raise UserError("The GPU is out of memory even for one slice. Lower max_size or width.") from error
        batch //= 2
        gc.collect()  # a recorded step holds its memory for as long as anything refers to it
        torch.cuda.empty_cache()
        logger.warning("The GPU ran out of memory; trying %d slices at a time", batch)
