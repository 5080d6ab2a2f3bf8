"""Active learning for slice-wise segmentation, served through MONAI Label."""

__version__ = "0.4.0"
