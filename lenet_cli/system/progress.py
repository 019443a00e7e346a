"""Telling the user how far a long job has come."""

import logging
import time

log = logging.getLogger(__name__)

SECONDS = 2.0  # of silence at most


class Progress:
    def __init__(self, doing: str, things: str, total: int | None = None) -> None:
        self._doing, self._things = doing, f"of {total:,} {things}" if total else things
        self._told_at = time.monotonic()

    def reach(self, count: int) -> None:
        if time.monotonic() - self._told_at >= SECONDS:
            log.info(f"{self._doing}: {count:,} {self._things}", extra={"passing": True})
            self._told_at = time.monotonic()
