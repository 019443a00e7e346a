"""Timing on noisy machines: contenders take turns, and ratios are formed within each round."""

import statistics
import time


def alternate(contenders, rounds=9, pause=0.05):
    """Seconds for each named callable in each round, after one round of warming up.

    A callable that returns a number has timed itself.
    """
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            own = run()
            seconds[name].append(own if isinstance(own, float) else time.perf_counter() - start)
            time.sleep(pause)  # lets the spinning threads of one contender fall asleep before the next
    return {name: times[1:] for name, times in seconds.items()}


def fastest(seconds, names):
    return min(names, key=lambda name: statistics.median(seconds[name]))


def compared(first, second, unit=1e-3, decimals=2):
    """The median of the rounds' ratios, with the lowest and the highest, and the two times that gave it."""
    rounds = sorted((a / b, a, b) for a, b in zip(first, second, strict=True))
    median, *times = rounds[(len(rounds) - 1) // 2]
    above, below = (f"{time / unit:.{decimals}f} {'s' if unit == 1 else 'ms'}" for time in times)
    return f"{median:.2f}x ({rounds[0][0]:.2f} to {rounds[-1][0]:.2f}): {above} over {below}"
