"""Choosing a device, and living within its memory."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

import torch

from nextslice.errors import UserError

logger = logging.getLogger(__name__)
T = TypeVar("T")

Progress = Callable[[int, int], None]
"""Called with how much is done, of how much. It may raise to stop the work."""
PIXELS_A_BATCH = {"cpu": 2**16, "cuda": 2**22}
"""A CPU is fastest while a batch's activations stay in its cache; a GPU, while it is kept full."""
GPU_BYTES_A_PIXEL = 2**12
"""A generous guess at what a pixel's activations take in a forward pass."""


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise UserError(f"device is {name}, but PyTorch finds {found or 'no'} CUDA GPU here. Set device to cpu.")
    return device


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For initialising a network, which draws from torch's global generator."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def mixed_precision(device: torch.device, *, enabled: bool = True) -> AbstractContextManager[object]:
    """Compute in bfloat16 where the device has it. It has float32's range, so no loss needs scaling."""
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_bfloat16(device))


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def prediction_batch(size: Sequence[int], device: torch.device) -> int:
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
        torch.cuda.empty_cache()
        logger.warning("The GPU ran out of memory; trying %d slices at a time", batch)
