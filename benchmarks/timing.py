"""Timing on noisy machines: contenders take turns, and ratios are formed within each round."""

import statistics
import time


def alternate(contenders, rounds=9):
    """Seconds for each named callable in each round, after one round of warming up.

    A callable that returns a number has timed itself.
    """
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            own = run()
            seconds[name].append(own if isinstance(own, float) else time.perf_counter() - start)
            time.sleep(0.05)  # lets the spinning threads of one contender fall asleep before the next
    return {name: times[1:] for name, times in seconds.items()}


def fastest(seconds, names):
    return min(names, key=lambda name: statistics.median(seconds[name]))


def ratio(slower, faster):
    """The median ratio of two lists of times, with its lowest and highest."""
    ratios = [a / b for a, b in zip(slower, faster, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def milliseconds(times):
    return f"{1e3 * statistics.median(times):.2f} ms"


def whole_seconds(times):
    return f"{statistics.median(times):.2f} s"
