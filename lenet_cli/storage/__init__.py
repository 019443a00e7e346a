"""What we write to disk and read back: weights, checkpoints, logs and caches."""
