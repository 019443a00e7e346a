"""What may stop a run between two chunks of steps: a signal, or the caller's listener."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.weights import Weights
from lenet_cli.system.atomic import STOP_SIGNALS, signals_deferred
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.training.events import Listener, Progress


class Interruptions(ExitStack):
    """Holds signals and the listener's exceptions back until the `with` block has made the work safe."""

    def __init__(self, ranks: Ranks, listener: Listener) -> None:
        super().__init__()
        self._ranks = ranks
        self._listener = listener
        self._signals: list[int] = []
        self._is_deferring = False
        self._listener_says_stop = False
        self._listener_error: Exception | None = None

    def defer_signals(self) -> None:
        """From now on, let Ctrl-C and SIGTERM stop the run only between chunks."""
        if not self._is_deferring:
            self._signals = self.enter_context(signals_deferred())
            self._is_deferring = True

    def report(self, progress: Progress, network: Callable[[], Weights]) -> None:
        """Give the progress to the listener, and note whether it asks to stop or raises an error."""
        try:
            self._listener_says_stop = self._listener(replace(progress, network=network)) is True
        except Exception as error:
            self._listener_says_stop = True
            self._listener_error = error

    def agree_to_stop(self) -> bool:
        """Tell whether any rank has been asked to stop. A signal to one rank becomes a signal to all."""
        received = [number in self._signals for number in STOP_SIGNALS]
        *signal_counts, stopping_listeners = self._ranks.total(*received, self._listener_says_stop)
        signals = [number for number, count in zip(STOP_SIGNALS, signal_counts, strict=True) if count]
        if not self._signals:
            self._signals.extend(signals)
        return bool(signals or stopping_listeners)

    @property
    def has_cut_short(self) -> bool:
        """Tell whether the run must end with no result."""
        return self._listener_error is not None or bool(self._signals)

    def error(self, step: int) -> Exception:
        """Return what to raise for a run that was cut short, if no signal handler has ended it."""
        return self._listener_error or LenetError(
            f"a signal stopped the run after step {step}", Exit.INTERRUPTED
        )
