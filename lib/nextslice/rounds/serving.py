"""How a trained model is applied to an image. A method may treat images differently by what it knows of them."""

from collections.abc import Sequence

from nextslice.model.inference.model import Model
from nextslice.model.inference.prediction import Segmenter


class Serving:
    """Applies the network alone, to every image alike.

    Args:
        values: What the model's classes are in the masks, if not their own values.
    """

    def __init__(self, model: Model, values: Sequence[int] | None = None) -> None:
        self.plain = model.segmenter(values)
        """The segmentation network, with nothing of the method's around it."""
        self.for_any_image = self.plain
        """For an image that the study knows nothing about. This is also what a bundle holds."""

    @property
    def knows_images(self) -> bool:
        """Whether `for_image` depends on the key. Working out a key means hashing all of an image."""
        return False

    def for_image(self, key: str) -> Segmenter | None:
        """Return the segmenter for the image with this key, or None if the image is known to hold no class."""
        return self.for_any_image
