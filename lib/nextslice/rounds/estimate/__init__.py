"""How good a model is: the Dice estimate, advice on stopping, and suspect labels."""
