"""The mask that is shown: a prediction with people's work laid over it, and how doubtful it is."""
