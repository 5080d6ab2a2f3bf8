"""What the benchmarks of speed share."""

import time
from collections.abc import Callable, Iterable

import torch

from nextslice.model.networks.devices import choose_device, mixed_precision

DEVICE = choose_device("auto")


def bare_pass(network: torch.nn.Module, batches: Iterable[torch.Tensor]) -> None:
    with mixed_precision(DEVICE):
        for batch in batches:
            network(batch)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started
