"""The original's recorded runs: on the stand-in, or with --real-gpu on the card."""

import pytest

from lenet_cli.backends.cuda.backend import CudaBackend
from tests.support import recorded


@pytest.mark.usefixtures("machine")
@pytest.mark.parametrize("name", recorded.RUNS)
def test_matches_the_recording(name):
    backend = CudaBackend()
    recorded.assert_matches_recording(backend, name)
    assert backend.graphs
