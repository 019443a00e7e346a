"""Turning `--backend`, `--gpu` and `--threads` into a back end."""

import logging
from collections.abc import Callable

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.cuda.probe import suitable_extra
from lenet_cli.system.cores import usable_cores
from lenet_cli.system.errors import Exit, LenetError

log = logging.getLogger(__name__)


def require_consistent(name: str, gpu: int | None) -> None:
    if name not in ("auto", "cuda", "cpu", "reference"):
        raise LenetError(f"--backend: {name!r} is not known; choose from auto, cuda, cpu, reference")
    if gpu is not None and name not in ("auto", "cuda"):
        raise LenetError(f"--gpu and --backend={name} contradict each other; leave one out")


def choose_backend(
    name: str = "auto",
    gpu: int | None = None,
    threads: int | None = None,
    *,
    local_rank: int = 0,
    trial: Callable[[Backend], None] = lambda _: None,
) -> Backend:
    """`gpu` is None unless the user asked for one. A GPU is taken only if `trial` raises nothing on it."""
    require_consistent(name, gpu)
    demanded = name == "cuda" or gpu is not None
    if demanded or (name == "auto" and suitable_extra()):
        from lenet_cli.backends.cuda.backend import CudaBackend, device_count

        try:
            backend = CudaBackend(local_rank % max(1, device_count()) if gpu is None else gpu)
            trial(backend)
            return backend
        except LenetError as error:
            if demanded or error.exit_code != Exit.BAD_GPU:
                raise
            log.warning("using the CPU, because the GPU cannot be used: %s", error)
    elif name == "auto":
        log.info("No NVIDIA GPU was found, so the CPU is used")
    if name == "reference":
        return Backend(threads=threads)
    from lenet_cli.backends.cpu.backend import CpuBackend

    return CpuBackend(threads or usable_cores())
