"""Grouping strokes into digits, and digits into rows."""

import heapq
import itertools

from lenet_cli.images.handwriting.marks import Mark


def join_strokes(strokes: list[Mark], tallest: float, bridge: int) -> list[Mark]:
    """Return the strokes of each digit as one mark. The nearest are joined first.

    A digit is at most `tallest` pixels high, and a faint stroke may have gaps of up to `bridge` pixels.
    """
    marks: dict[Mark, None] = {}  # a set that keeps its order
    pairs: list[tuple[float, int, Mark, Mark]] = []
    tie_breaker = itertools.count()

    def add(mark: Mark) -> None:
        for other in marks:
            if max(mark.gaps(other)) < 0.3 * max(mark.size, other.size) + bridge:
                heapq.heappush(pairs, (mark.distance(other), next(tie_breaker), mark, other))
        marks[mark] = None

    for stroke in strokes:
        add(stroke)
    while pairs:
        distance, _, one, other = heapq.heappop(pairs)
        if one in marks and other in marks and _are_one_digit(one, other, distance, tallest, bridge):
            del marks[one], marks[other]
            add(Mark.of_all([one, other]))
    return list(marks)


def _are_one_digit(one: Mark, other: Mark, distance: float, tallest: float, bridge: int) -> bool:
    small, large = sorted((one, other), key=lambda mark: mark.mass)
    down, across = small.gaps(large)
    height, width = small.height + large.height + down, small.width + large.width + across
    height, width = max(height, small.height, large.height), max(width, small.width, large.width)

    is_crumb = small.mass < 0.03 * large.mass or max(height, width) < 4 * bridge  # of a faint stroke
    if is_crumb:
        return distance < bridge
    is_too_wide = across > 0 and width > 1.3 * height
    if _are_in_two_rows(small, large, height, width, tallest) or small.size > 2 * large.size or is_too_wide:
        return False
    are_side_by_side = -down > 0.4 * height and -across < 0.7 * min(small.width, large.width)  # as digits are
    if are_side_by_side:
        ends_high = abs(small.bottom - large.bottom) > 0.35 * height  # as the left half of a 4 does
        return distance < (0.15 if ends_high else 0.05) * height and width < 1.2 * height
    is_to_the_side = across > 0 or small.x > large.right - 0.1 * large.size
    is_beside = is_to_the_side and small.y > large.top + 0.3 * large.height  # unlike the bar of a 5
    if small.size < 0.2 * large.size or is_beside:
        return max(down, across) < 0.06 * large.size
    are_halves = small.height > 0.6 * large.height and small.mass > large.mass / 4
    if are_halves:
        return down < 0.2 * large.size and across < 0.05 * large.size and width < 1.65 * height
    return max(down, across) < 0.3 * large.size


def _are_in_two_rows(small: Mark, large: Mark, height: int, width: int, tallest: float) -> bool:
    """Tell it from the size of the two marks together, and from their shapes. Half a digit is squat."""
    are_upright = [mark.width < 0.85 * mark.height for mark in (small, large)]
    down, _ = small.gaps(large)
    are_stacked = down > 0.12 * large.height and small.height > 0.6 * large.height and width > height / 5
    return (height > tallest and any(are_upright)) or (are_stacked and all(are_upright))


def in_rows(digits: list[Mark]) -> list[list[Mark]]:
    """Sort digits into reading order. Each joins the row whose last digit it is most level with."""
    rows: list[list[Mark]] = []
    for digit in sorted(digits, key=lambda mark: mark.x):
        best = max(rows, key=lambda row: _shared_height(row[-1], digit), default=None)
        if best and _shared_height(best[-1], digit) > 0.3:
            best.append(digit)
        else:
            rows.append([digit])
    rows.sort(key=lambda row: row[0].y)
    merged = rows[:1]
    for row in rows[1:]:
        if _are_one_row(merged[-1], row):
            merged[-1] = sorted(merged[-1] + row, key=lambda mark: mark.x)
        else:
            merged.append(row)
    return merged


def _shared_height(one: Mark, other: Mark) -> float:
    """Return by what share of the lower mark's height the two are level."""
    down, _ = one.gaps(other)
    return -down / min(one.height, other.height)


def _are_one_row(upper: list[Mark], lower: list[Mark]) -> bool:
    """Tell whether two rows are one uneven row: they are about level, and no digit stands above another."""
    is_stacked = any(one.gaps(other)[1] < 0 for one in upper for other in lower)
    down, _ = Mark.of_all(upper).gaps(Mark.of_all(lower))
    return not is_stacked and down < 0.1 * upper[0].height
