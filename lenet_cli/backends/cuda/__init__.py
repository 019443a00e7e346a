"""The GPU back end: CuPy for memory, streams, graphs and small kernels; cuDNN and cuBLAS for the rest."""
