"""Turning the pictures that a page sends into slices with the file's own axes."""

import math
import os
from typing import BinaryIO

import numpy as np

from nextslice.dataset.screen import stack
from nextslice.errors import UserError
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.image_ref import ImageRef
from nextslice.server.page_params import AnswerParams


def annotation_of(ref: ImageRef, params: AnswerParams, pixels: BinaryIO) -> Annotation:
    """Check a page's pictures, which have one byte a pixel, and pair them with what it says of each."""
    volume = ref.volume
    indices = [each.index for each in params.slices]
    for index in indices:
        ref.check_slice(index)
    shape = (len(indices), *volume.slicing.shape[::-1])
    size = pixels.seek(0, os.SEEK_END)
    if size != math.prod(shape) or len(set(indices)) < len(indices):
        raise UserError(f"{size} bytes are not {len(set(indices))} slice(s) of {ref.name}. Nothing was saved.")
    pixels.seek(0)
    pictures = np.frombuffer(pixels.read(), np.uint8).reshape(shape)
    if (highest := pictures.max(initial=0)) > len(params.classes):
        raise UserError(f"The mask holds {highest}, and names {len(params.classes)} class(es). Nothing was saved.")
    assigned = ref.assignment.after_version if ref.assignment else 0
    answers = {
        each.index: SliceAnswer(
            origin=each.origin,
            base=assigned if each.base is None else each.base,
            follows=each.follows,
            region=each.region and stack.region_of(volume, each.region),
            seconds=each.measured_seconds,
            is_draft=each.draft,
            is_rough=each.rough,
        )
        for each in params.slices
    }
    planes = dict(zip(indices, stack.from_pictures(volume, pictures), strict=True))
    return Annotation(planes, params.classes, params.classes, answers)
