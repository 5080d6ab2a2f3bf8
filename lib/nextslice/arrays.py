"""Names for the kinds of NumPy array that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Mask = NDArray[np.uint8]
"""Class values: 0 is background, 1..K are the study's classes."""
