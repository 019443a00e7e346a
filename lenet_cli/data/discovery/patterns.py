"""Labels that `--label_pattern` takes from the names or paths of pictures."""

import re
from collections.abc import Iterable

from lenet_cli.data.files import File
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


def sees_path(pattern: str | None) -> bool:
    """Tell whether a pattern is matched against a picture's whole path, and not only its name."""
    return "/" in (pattern or "")


def labels_by(pattern: str, pictures: Iterable[File]) -> list[str | None]:
    """Return the label that the pattern finds for each picture, or None where it finds none."""
    try:
        search = re.compile(pattern).search
    except (re.error, RecursionError, OverflowError) as error:
        raise LenetError(
            f"{flag('label_pattern')}: {pattern!r} is no regular expression ({error}); for cat.1.jpg, give "
            "'^([a-z]+)'"
        ) from None
    texts = ("/".join(each.parts) if sees_path(pattern) else each.name for each in pictures)
    return [_label(search(text)) for text in texts]


def _label(match: re.Match[str] | None) -> str | None:
    """Return the first group that is not empty, or the whole match if the pattern has no groups."""
    if not match:
        return None
    captured = match.groups() or [match[0]]
    return next(filter(None, captured), None)
