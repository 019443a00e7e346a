"""Turning `--backend`, `--gpu` and `--threads` into a back end."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.cuda.probe import find_card
from lenet_cli.backends.matching import match_ops
from lenet_cli.model.metadata import Precision
from lenet_cli.model.model import Model
from lenet_cli.system.cores import usable_cores
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)


class Hardware(NamedTuple):
    """The flags that say what a network is to run on. None means that a flag was not given."""

    backend: str | None = None
    gpu: int | None = None
    threads: int | None = None

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> Self:
        return cls(*map(flags.get, cls._fields))


def require_consistent(name: str, gpu: int | None) -> None:
    if name not in ("auto", "cuda", "cpu", "reference"):
        raise LenetError(f"{flag('backend')}: {name!r} is not known; choose from auto, cuda, cpu, reference")
    if gpu is not None and name not in ("auto", "cuda"):
        raise LenetError(f"{flag('gpu')} and {flag('backend', name)} contradict each other; leave one out")


def choose_backend(
    name: str = "auto",
    gpu: int | None = None,
    threads: int | None = None,
    *,
    model: Model | None = None,
    precision: Precision = "float32",
    local_rank: int = 0,
    check_gpu: Callable[[Backend], None] = lambda _: None,
    expects_gpu: bool = False,
) -> Backend:
    """Return the back end. `gpu` is None unless the user asked for one.

    A GPU is taken only if `check_gpu` raises nothing on it. A job that `expects_gpu` says why there is none.
    """
    require_consistent(name, gpu)
    demanded, backend = name == "cuda" or gpu is not None, None
    if demanded or (name == "auto" and _suits_the_gpu(model, expects_gpu=expects_gpu)):
        backend = _card(gpu, local_rank, check_gpu, demanded)
    if name == "reference":
        backend = Backend(threads=threads)
    if not backend:
        from lenet_cli.backends.cpu.backend import CpuBackend

        backend = CpuBackend(threads or usable_cores(), precision=precision)
    if backend.precision != precision:
        log.info("Products are in float32, since the %s back end has no mixed precision here", backend.name)
    return backend


def _card(
    gpu: int | None, local_rank: int, check_gpu: Callable[[Backend], None], demanded: bool
) -> Backend | None:
    from lenet_cli.backends.cuda.backend import CudaBackend, device_count

    try:
        backend = CudaBackend(local_rank % max(1, device_count()) if gpu is None else gpu)
        check_gpu(backend)
        return backend
    except LenetError as error:
        if demanded or error.exit_code != Exit.BAD_GPU:
            raise
        log.warning("using the CPU, because the GPU cannot be used: %s", error)
        return None


def _suits_the_gpu(model: Model | None, *, expects_gpu: bool) -> bool:
    if not (card := find_card(describe_hidden=False)).has_card:
        if expects_gpu:
            log.info("%s, so the CPU is used", card.remark)
        return False
    from lenet_cli.backends.cuda.ops import PATTERNS

    plain = [nodes[0].name for nodes, pattern in match_ops(model, PATTERNS) if not pattern] if model else []
    if plain:
        log.info(
            "The CPU is used, because %s has no GPU op and would run there as many small calls; "
            f"{flag('backend', 'cuda')} uses the GPU all the same",
            plain[0],
        )
    return not plain
