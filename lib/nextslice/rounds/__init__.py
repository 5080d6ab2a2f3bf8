"""How rounds are run: a policy says what is due, an executor does it, and the scheduler puts its results into use."""
