"""Replaying a training step as a CUDA graph.

A step is many hundreds of small kernels. A GPU runs them several times faster than Python can launch them.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Generic, ParamSpec

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

P = ParamSpec("P")
STEPS_AHEAD = 8
"""How far the CPU may run ahead, so that progress is true and a request to stop is soon obeyed."""


@dataclass(frozen=True)
class _Recording:
    graph: "torch.cuda.CUDAGraph"
    inputs: list[object]
    output: Tensor


class Replayed(Generic[P]):
    """A function of tensors on a GPU. For each kind of arguments it runs once, is recorded next, and then replayed.

    Whatever changes between calls must be a tensor among its arguments, or one that is changed in place.
    """

    def __init__(self, step: Callable[P, Tensor], device: torch.device) -> None:
        self._step, self._device, self._stream = step, device, _side_stream(device)
        self._recordings: dict[tuple[object, ...], _Recording | None] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._under_way: deque[torch.cuda.Event] = deque()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        inputs = tree_leaves((args, kwargs))
        kind = tuple(each.shape if isinstance(each, Tensor) else each for each in inputs)
        callers = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(callers)
        with torch.cuda.stream(self._stream):
            if kind not in self._recordings:  # libraries and optimisers set themselves up, which cannot be recorded
                self._recordings[kind], output = None, self._step(*args, **kwargs)
            else:
                recording = self._recordings[kind] or self._record(lambda: self._step(*args, **kwargs), inputs)
                self._recordings[kind], output = recording, recording.output
                for kept, new in zip(recording.inputs, inputs, strict=True):
                    if isinstance(kept, Tensor):
                        kept.copy_(new)
                recording.graph.replay()
        callers.wait_stream(self._stream)
        self._under_way.append(callers.record_event(torch.cuda.Event(blocking=True)))
        if len(self._under_way) > STEPS_AHEAD:
            self._under_way.popleft().synchronize()
        return output.clone()

    def _record(self, step: Callable[[], Tensor], inputs: list[object]) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            return _Recording(graph, inputs, step())


@cache
def _side_stream(device: torch.device) -> "torch.cuda.Stream":
    """The default stream cannot be recorded. All rounds share this one, as cuBLAS keeps memory for each stream."""
    return torch.cuda.Stream(device)
