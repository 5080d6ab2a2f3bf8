"""Predicting behind the gate, except where a frame's class is known."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nextslice.deal.gate import Gate, Gated
from nextslice.deal.image_classes import ImageClasses
from nextslice.model.inference.model import Model
from nextslice.model.inference.prediction import Segmenter
from nextslice.model.networks.base import Network
from nextslice.rounds.serving import Serving


class GatedServing(Serving):
    """No finding is ever predicted on a frame of another class, and the gate never stops one that shows the target."""

    def __init__(self, model: Model, values: Sequence[int] | None, classes: Callable[[], ImageClasses]) -> None:
        super().__init__(model, values)
        self._classes = classes
        if gate := Gate.of(model):
            assert isinstance(self.plain.network, Network)
            self.for_any_image = replace(self.plain, network=Gated(self.plain.network, gate))

    @property
    def knows_images(self) -> bool:
        return bool(self._classes().of)

    def for_image(self, key: str) -> Segmenter | None:
        classes = self._classes()
        if classes.is_empty(key):
            return None
        return self.plain if classes.shows_target(key) else self.for_any_image
