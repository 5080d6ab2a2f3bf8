"""A simulated annotator's hand: imprecise clicks through the pages' own route, and the brush for what they leave."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Array, Mask
from nextslice.benchmark.interface import StudyClient
from nextslice.images.masks.runs import from_runs, to_runs
from nextslice.interaction.simulated import Click, next_click
from nextslice.server.routes.clicks import Click as ClickParams
from nextslice.server.routes.clicks import Drawn, Prepare
from nextslice.strategies.effort import SECONDS_AN_ACTION, Effort, brushing

MAX_CLICKS = 10
"""For one class on one slice."""
NEARER = 0.8
WORTH_A_CLICK = 2 * SECONDS_AN_ACTION
"""The seconds of brushing above which it tries another click."""


class Robot:
    """Works on one slice. Its masks are turned as on screen."""

    def __init__(self, client: StudyClient, image: str, index: int, classes: Sequence[str]) -> None:
        self._client = client
        self._image = image
        self._index = index
        self._classes = list(classes)

    def prepare(self, *, rough: bool = False) -> None:
        """Open the slice, as a page does. It waits, so that no click is answered without SAM for coming too soon."""
        self._client.prepare_clicks(Prepare(image=self._image, index=self._index, rough=rough, wait=True))

    def clicked(self, mask: Mask, value: int, clicks: Sequence[Click], *, fixed: Array | None = None) -> Mask:
        """Return the mask after the last of these clicks on one class. The pixels that `fixed` flags stay."""
        prompts = [Drawn(kind="add" if each.adds else "remove", points=[(each.column, each.row)]) for each in clicks]
        return self._prompted(mask, value, prompts, fixed=fixed)

    def boxed(self, mask: Mask, value: int, boxes: Sequence[Array]) -> Mask:
        """Return the mask after the last of these boxes in a rough answer. Each has two corners' rows and columns."""
        prompts = [Drawn(kind="box", points=corners[:, ::-1].tolist()) for corners in boxes[-MAX_CLICKS:]]
        return self._prompted(mask, value, prompts, rough=True)

    def correct(self, shown: Mask, true: Mask, rng: Generator, *, fixed: Array | None = None) -> Effort:
        """Return all that this slice costs."""
        if brushing(shown, true).seconds > WORTH_A_CLICK:
            self.prepare()
        return corrected(partial(self.clicked, fixed=fixed), shown, true, rng)

    def _prompted(
        self, mask: Mask, value: int, prompts: list[Drawn], *, fixed: Array | None = None, rough: bool = False
    ) -> Mask:
        body = ClickParams(
            image=self._image,
            index=self._index,
            rough=rough,
            classes=self._classes,
            value=value,
            mask=to_runs(mask),
            fixed=to_runs(fixed.view(np.uint8)) if fixed is not None and fixed.any() else None,
            prompts=prompts,
        )
        return from_runs(self._client.click(body).mask, mask.shape)


def corrected(clicked: Callable[[Mask, int, Sequence[Click]], Mask], shown: Mask, true: Mask, rng: Generator) -> Effort:
    """Click for as long as that saves brushing, or clearly shrinks the error, and brush the rest.

    A click that makes things worse is undone, which costs as much again, and ends the clicking on that class.
    """
    actions = 0
    for value in np.union1d(shown[shown > 0], true[true > 0]).tolist():
        clicks: list[Click] = []
        wanted = true == value
        while len(clicks) < MAX_CLICKS and (left := brushing(shown == value, wanted).seconds) > WORTH_A_CLICK:
            clicks.append(next_click(shown == value, wanted, rng))
            after = clicked(shown, value, clicks)
            actions += 1
            saved = left - brushing(after == value, wanted).seconds
            errors = [np.count_nonzero((mask == value) != wanted) for mask in (shown, after)]
            is_nearer = errors[1] < NEARER * errors[0]
            if saved < 0 and not is_nearer:
                actions += 1
                break
            shown = after
            if saved < SECONDS_AN_ACTION and not is_nearer:
                break
    return Effort(slices=1, clicks=actions) + brushing(shown, true)
