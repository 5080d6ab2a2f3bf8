"""Running a network over many slices. Prediction, scoring, validation, previews and bundles all come through here."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from nextslice.arrays import Array
from nextslice.model.networks.devices import Progress, fitting_memory, mixed_precision, prediction_batch, to_device

T = TypeVar("T")


class Inputs(Protocol):
    """Prepared slices of shape (C, H, W), which may be read or made only when they are asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Sequence[Array] | Array | Tensor: ...


def stacked(images: Sequence[Array] | Array | Tensor, device: torch.device) -> Tensor:
    """Put slices on a device as one float32 batch."""
    batch = images if isinstance(images, Tensor) else torch.from_numpy(np.stack(list(images)))
    return to_device(batch, device).float()


@torch.inference_mode()
def run_network(
    network: nn.Module,
    inputs: Inputs,
    size: Sequence[int],
    reduce: Callable[[Any, slice], T],
    *,
    mixed: bool = False,
    progress: Progress | None = None,
) -> Iterator[T]:
    """Yield `reduce(output, rows)` for each batch of `inputs`. Batches shrink if the device's memory runs out.

    Args:
        size: The height and width of each input.
        reduce: Turns a batch's output into the little that is kept of it.
        mixed: Allow bfloat16. Masks are made without it, so that they are the same on every device.
    """
    device = next(network.parameters()).device
    first, batch_size = 0, prediction_batch(size, device)

    def attempt(count: int) -> tuple[int, T]:
        rows = slice(first, min(first + count, len(inputs)))
        with mixed_precision(device, enabled=mixed):
            output = network(stacked(inputs[rows], device))
        return count, reduce(output, rows)

    while first < len(inputs):
        batch_size, result = fitting_memory(attempt, batch_size)
        first += batch_size
        if progress:
            progress(min(first, len(inputs)), len(inputs))
        yield result
