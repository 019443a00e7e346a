"""The one exception that users see, and the exit status that goes with it."""

from enum import IntEnum


class Exit(IntEnum):
    """Exit statuses. 1 to 4 mean what they mean in lenet.cu."""

    BAD_INPUT = 1
    TRUNCATED = 2
    UNWRITABLE = 2
    BAD_TEST_DATA = 3
    BAD_GPU = 4
    DIVERGED = 5
    CHECK_FAILED = 6
    INTERRUPTED = 130
    TERMINATED = 143


class LenetError(Exception):
    """A problem that the user can fix. The message names the file or flag, the cause and the fix."""

    def __init__(self, message: str, exit_code: int = Exit.BAD_INPUT) -> None:
        super().__init__(message)
        self.exit_code = int(exit_code)
