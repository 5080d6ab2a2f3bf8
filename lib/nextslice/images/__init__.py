"""Files to arrays and back: grids, slices and masks."""
