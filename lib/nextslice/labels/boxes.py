"""What a model may learn from a box. Outside it is background and its middle is the structure; the rest is unknown."""

import numpy as np
import scipy

from nextslice.arrays import Array, Mask

CORE_SHARE = 0.5
"""The middle is an ellipse whose axes are this share of the box's sides."""


def doubtful_pixels(label: Mask) -> Array:
    """Flag all of a slice's boxes but their middles."""
    doubtful = label > 0
    for number in np.unique(label[doubtful]).tolist():
        pieces, _ = scipy.ndimage.label(label == number)
        for piece, box in enumerate(scipy.ndimage.find_objects(pieces), 1):
            inside = pieces[box] == piece
            first, second = ((np.arange(length) + 0.5) / length * 2 - 1 for length in inside.shape)
            is_core = np.hypot(first[:, None], second) <= CORE_SHARE
            # Boxes that touch make no rectangle, and then a pixel must also lie deep within them.
            if not inside.all():
                depth = scipy.ndimage.distance_transform_cdt(np.pad(inside, 1))[1:-1, 1:-1]
                is_core = depth > (1 - CORE_SHARE / 2) * depth.max()
            doubtful[box] &= ~(inside & is_core)
    return doubtful
