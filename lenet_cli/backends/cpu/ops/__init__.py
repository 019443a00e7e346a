"""One file for each op: how it is bound to buffers, then its kernels."""
