"""A run's events as a progress bar on standard error, for a terminal or a notebook."""

from typing import Any

from lenet_cli.training import events

# At most 58 characters beside the bar, for up to 99 epochs in under an hour.
_FORMAT = "{desc} |{bar}| {remaining} left{postfix}"
_WIDE = 110  # columns, which leave room for the speed too


class Bar:
    def __init__(self, stays: bool) -> None:
        """One that `stays` is not wiped at the end."""
        self._stays, self._validation, self._steps_per_epoch = stays, "", 1
        self._bar: Any = None

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.Training) and event.first_step < event.iterations:
            from tqdm import tqdm

            self._bar = tqdm(
                total=event.iterations, initial=event.first_step, leave=self._stays, bar_format=_FORMAT
            )
            self._steps_per_epoch = event.steps_per_epoch
        elif isinstance(event, events.Progress) and self._bar is not None:
            if event.validation_error is not None:
                self._validation = f", validation {event.validation_error:.2%}"
            epoch, epochs = (-(-steps // self._steps_per_epoch) for steps in (event.step, self._bar.total))
            speed = f", {event.images_per_second:,.0f} images/s" * ((self._bar.ncols or 0) >= _WIDE)
            self._bar.set_description_str(f"Epoch {epoch:{len(str(epochs))}}/{epochs}", refresh=False)
            self._bar.set_postfix_str(
                f"loss {event.losses.mean():.3f}{self._validation}{speed}", refresh=False
            )
            self._bar.update(len(event.losses))
        elif isinstance(event, events.Trained):
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
