"""Compare what a command printed with what a page shows.

Words, labels and most numbers must be the same. Results may differ by as much as rounding on another
processor moves them, and timings may be anything. In a page, a line of `...` stands for any number of lines,
and `...` inside a line for any text, such as a path.
"""

import math
import re

# Whether these lines appear depends on the caches and on the machine's load.
_OCCASIONAL = re.compile(
    r"Compiling CPU kernels|Downloading |The features of .* are in the cache|If this run is cut short"
    r"|Matplotlib is building the font cache|.*unauthenticated requests to the HF Hub"
    r"|.*, so the CPU is used$"
)
# These parts of a line may have any value.
_FREE = re.compile(
    r"[\d.]+(?= ms\b)|[\d,]+(?= images a second)"  # timings
    r"|(?<=\()\w+(, mixed precision)?, \d+ threads?(?=\))"  # the processor
    r"|(?<=^lenet-train )\d.*"  # versions
    r"|(?<=off by )[\d.e+-]+|(?<=p = )[\d.e+-]+"  # the words beside these give the verdict
)
# These numbers must be close. Each kind has its tolerance in `_tolerance`.
_RESULT = re.compile(
    r"(?P<error>[\d.]+)(?=% error \(used (?P<images>\d+) )"
    r"|(?P<percentage>[\d.]+)(?=%)"
    r"|(?<=,)(?P<probability>[01]\.\d{4})$"  # in a CSV file
    r"|(?<=  )(?P<count>\d+)(?=\s|$)"  # in a table, after its first column
    r"|(?P<size>[\d,]+)(?= bytes)"
)


def matches(shown, printed):
    return _lines_match(_lines(shown), _lines(printed))


def _lines(text):
    lines = [line.strip() for line in text.splitlines()]
    return [_FREE.sub("*", line) for line in lines if line and not _OCCASIONAL.match(line)]


def _lines_match(shown, printed):
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(_lines_match(shown[1:], printed[skipped:]) for skipped in range(len(printed) + 1))
    return bool(printed) and _line_matches(shown[0], printed[0]) and _lines_match(shown[1:], printed[1:])


def _line_matches(shown, printed):
    results = list(_RESULT.finditer(shown))
    pattern, end = "", 0
    for result in results:
        pattern += _text_pattern(shown[end : result.start()]) + r"(\d[\d.,]*)"
        end = result.end()
    found = re.fullmatch(pattern + _text_pattern(shown[end:]), printed)
    if not found:
        return False
    return all(
        abs(_number(value) - _number(result[0])) <= _tolerance(result)
        for result, value in zip(results, found.groups(), strict=True)
    )


def _text_pattern(text):
    """Return a regular expression for the text, in which `...` is anything and spaces have any width."""
    special = {"...": ".*", " ": r"\s+"}
    pieces = re.split(r"(\.\.\.| )", re.sub(r"\s+", " ", text))
    return "".join(special.get(piece, re.escape(piece)) for piece in pieces)


def _number(text):
    return float(text.replace(",", ""))


def _tolerance(result):
    value = _number(result[0])
    if result["error"]:
        one_image = 100 / int(result["images"])
        return max(value / 4, one_image + 0.01)
    if result["percentage"]:
        return max(3, min(value, 100 - value) / 4)
    if result["probability"]:
        return max(0.03, min(value, 1 - value) / 4)
    if result["count"]:
        return max(1, math.sqrt(value))
    return value / 10
