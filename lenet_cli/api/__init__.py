"""The Python API: `train`, and the `Network` that it returns."""
