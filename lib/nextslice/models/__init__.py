"""Networks, losses, recipes, training and prediction."""
