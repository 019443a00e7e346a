"""Turning `--backend`, `--gpu` and `--threads` into a back end."""

from lenet_cli.backends.backend import Backend
from lenet_cli.errors import Exit, LenetError


def choose_backend(name: str = "auto", gpu: int | None = None, threads: int | None = None) -> Backend:
    """`gpu` is None unless the user asked for one; `threads` is None for all usable cores."""
    if name == "cuda" or gpu is not None:
        raise LenetError("no GPU can be used; leave out --gpu and --backend=cuda", Exit.BAD_GPU)
    return Backend()
