"""Labels that `--label_pattern` takes from the names or paths of pictures."""

import re
from collections.abc import Iterable

from lenet_cli.data.files import File
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


def sees_path(pattern: str | None) -> bool:
    return "/" in (pattern or "")


def labels_by(pattern: str, pictures: Iterable[File]) -> list[str | None]:
    """Return for each picture the first group that matches, or else the whole match."""
    try:
        search = re.compile(pattern).search
    except (re.error, RecursionError, OverflowError) as error:
        raise LenetError(
            f"{flag('label_pattern')}: {pattern!r} is no regular expression ({error}); for cat.1.jpg, give "
            "'^([a-z]+)'"
        ) from None
    matches = (search("/".join(each.parts) if sees_path(pattern) else each.name) for each in pictures)
    return [_label(match) if match else None for match in matches]


def _label(match: re.Match[str]) -> str | None:
    return next(filter(None, match.groups() or [match[0]]), None)
