"""The tuned CPU back end: Numba kernels on explicit vector tiles, run by a team of threads."""
