"""A process that decodes small pictures. That is mostly Python's own work, at which threads take turns."""

import io
import json
import subprocess
import sys
import warnings
from contextlib import suppress
from dataclasses import astuple, dataclass
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenet_cli.model.record import Fit
from lenet_cli.pictures.decoding import decode
from lenet_cli.pictures.resizing import resize
from lenet_cli.system.errors import LenetError

# It imports from where this process does, and never runs the user's script again as multiprocessing would.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as helper; helper.serve()"


class Fitted(NamedTuple):
    image: NDArray[np.uint8]  # channels, height, width
    was_resized: bool


@dataclass(frozen=True)
class Resize:
    channels: int | None  # None: as many as the picture has
    height: int
    width: int
    fit: Fit | None

    def __call__(self, picture: Image.Image) -> Fitted:
        shape = self.channels or len(picture.getbands()), self.height, self.width
        return Fitted(resize(picture, shape, self.fit), picture.size != (self.width, self.height))


class Helper:
    """A message is a line of JSON, and then bytes. OSError or ValueError means that it has failed."""

    def __init__(self) -> None:
        command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
        pipes: Any = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipes, stdout=pipes, stderr=subprocess.DEVNULL)

    def resize(self, work: Resize, contents: list[bytes]) -> list[Fitted | None]:
        """None for a picture that cannot be read."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        _send(requests, [astuple(work), list(map(len, contents))], contents)
        results: list[Fitted | None] = []
        for channels, was_resized in json.loads(replies.readline()):
            pixels = np.frombuffer(replies.read(channels * work.height * work.width), np.uint8)
            results.append(
                Fitted(pixels.reshape(channels, work.height, work.width), was_resized) if channels else None
            )
        return results

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()


def serve() -> None:
    warnings.simplefilter("ignore")
    for line in sys.stdin.buffer:
        settings, lengths = json.loads(line)
        results = [_attempt(Resize(*settings), sys.stdin.buffer.read(length)) for length in lengths]
        header = [(len(image), was_resized) for image, was_resized in results]
        _send(sys.stdout.buffer, header, [image.tobytes() for image, _ in results])


def _attempt(work: Resize, content: bytes) -> Fitted:
    try:
        return work(decode(io.BytesIO(content), ""))
    except LenetError:
        return Fitted(np.empty(0, np.uint8), False)


def _send(stream: IO[bytes], header: object, contents: list[bytes]) -> None:
    stream.write(b"".join([json.dumps(header).encode(), b"\n", *contents]))
    stream.flush()
