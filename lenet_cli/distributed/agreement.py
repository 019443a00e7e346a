"""Checking that all ranks are doing the same job."""

from collections.abc import Mapping

from lenet_cli.distributed.launcher import RUN_ALONE_ADVICE
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag


def require_same(digests: Mapping[str, str], ranks: Ranks) -> None:
    """Refuse a job in which a rank's hexadecimal digests differ from those of rank 0.

    The key of each digest says what it is a digest of, for the message.
    """
    own = [int(digest[:12] or "0", 16) for digest in digests.values()]  # a float holds 12 digits exactly
    differs = ranks.from_first(*own) != own
    for what, count in zip(digests, ranks.total(*differs), strict=True):
        if count:
            raise LenetError(
                f"{count:.0f} of the {ranks.size} ranks found different {what} from rank 0's; "
                f"give every rank the same flags and the same files, or {RUN_ALONE_ADVICE}"
            )


def require_same_backend(name: str, ranks: Ranks) -> None:
    """Refuse a job in which only some ranks have a GPU. Only rank 0 prints, so that would go unnoticed."""
    with_gpu = ranks.total(name == "cuda")[0]
    if 0 < with_gpu < ranks.size:
        raise LenetError(
            f"only {with_gpu:.0f} of the {ranks.size} ranks can use a GPU; "
            f"run with {flag('backend', 'cuda')} to see why, or with {flag('backend', 'cpu')}",
            Exit.BAD_GPU,
        )
