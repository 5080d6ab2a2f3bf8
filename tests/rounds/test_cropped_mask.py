import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from nextslice.images.slicing import planes
from nextslice.rounds.cropped_mask import CroppedMask


@given(
    arrays.arrays(np.uint8, arrays.array_shapes(min_dims=3, max_dims=3), elements=st.integers(0, 3), fill=st.just(0))
)
def test_the_whole_mask_and_each_of_its_slices_come_back(mask):
    kept = CroppedMask.of(mask)
    assert np.array_equal(kept.whole(), mask)
    for axis in range(3):
        assert np.array_equal([kept.plane(axis, index) for index in range(mask.shape[axis])], planes(mask, axis))
