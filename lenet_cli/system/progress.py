"""Telling the user how far a long read has come."""

import logging
import time

log = logging.getLogger(__name__)

SECONDS = 2.0  # of silence at most


class Progress:
    def __init__(self, source: object, things: str, total: int | None = None) -> None:
        self._source, self._things = source, f"of {total:,} {things}" if total else things
        self._told_at = time.monotonic()

    def reach(self, count: int) -> None:
        if time.monotonic() - self._told_at >= SECONDS:
            log.info(f"Reading {self._source}: {count:,} {self._things}", extra={"passing": True})
            self._told_at = time.monotonic()
