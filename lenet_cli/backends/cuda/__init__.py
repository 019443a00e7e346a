"""The GPU back end: CuPy for memory and graphs, kernels of our own, and cuDNN and cuBLAS where they win."""
