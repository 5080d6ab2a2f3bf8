"""One pass over the pool, giving a few small arrays."""
