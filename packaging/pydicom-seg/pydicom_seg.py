"""Empty. MONAI Label imports this name, for a conversion that nextslice never asks of it."""
