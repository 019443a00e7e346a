"""Running compiled kernels on a team of threads."""
