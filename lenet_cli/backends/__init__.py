"""Where it is computed: a model bound to buffers and kernels."""
