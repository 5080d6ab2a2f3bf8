"""The one path from a slice to its logits and its mask."""
