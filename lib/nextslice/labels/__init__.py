"""Classes, label events, assignments, and the rules for saving an answer."""
