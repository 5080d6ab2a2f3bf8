"""Examples, augmentation, losses, recipes and the trainer."""
