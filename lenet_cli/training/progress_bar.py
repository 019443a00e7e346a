"""A run's events as a progress bar on standard error, for a terminal or a notebook."""

import math
from typing import Any

from lenet_cli.training import events

# At most 58 characters beside the bar, for up to 99 epochs in under an hour.
_FORMAT = "{desc} |{bar}| {remaining} left{postfix}"
_WIDE = 110  # a terminal with this many columns has room for the speed too


class Bar:
    """A progress bar that follows a run's events. If it `stays`, it is not erased when the run ends."""

    def __init__(self, *, stays: bool) -> None:
        self._stays = stays
        self._validation = ""  # the text for the latest validation error
        self._steps_per_epoch = 1
        self._bar: Any = None

    def show(self, event: events.Event) -> None:
        """Open, update or close the bar, as the event requires."""
        if isinstance(event, events.Training) and event.first_step < event.iterations:
            self._open(event)
        elif isinstance(event, events.Progress) and self._bar is not None:
            self._update(event)
        elif isinstance(event, events.Trained):
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _open(self, event: events.Training) -> None:
        from tqdm import tqdm

        self._bar = tqdm(
            total=event.iterations, initial=event.first_step, leave=self._stays, bar_format=_FORMAT
        )
        self._steps_per_epoch = event.steps_per_epoch

    def _update(self, event: events.Progress) -> None:
        epoch = math.ceil(event.step / self._steps_per_epoch)
        epochs = math.ceil(self._bar.total / self._steps_per_epoch)
        self._bar.set_description_str(f"Epoch {epoch:{len(str(epochs))}}/{epochs}", refresh=False)

        if event.validation_error is not None:
            self._validation = f", validation {event.validation_error:.2%}"
        figures = f"loss {event.losses.mean():.3f}{self._validation}"
        if (self._bar.ncols or 0) >= _WIDE:
            figures += f", {event.images_per_second:,.0f} images/s"
        self._bar.set_postfix_str(figures, refresh=False)
        self._bar.update(len(event.losses))
