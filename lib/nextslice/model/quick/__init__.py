"""The quick model: a small head on the features of a frozen encoder."""
