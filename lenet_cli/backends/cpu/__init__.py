"""The CPU back end: kernels in a small subset of Python, their compiler, and the threads that run them."""
