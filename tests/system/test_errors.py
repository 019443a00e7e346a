"""The errors that a script sees."""

import copy

import pytest

import lenet_cli
from lenet_cli.system.errors import Exit, LenetError
from tests.support.commands import tiny


def test_a_write_error_can_come_back_from_a_process_pool(tmp_path):
    with pytest.raises(LenetError, match="it is a folder; choose") as caught:
        lenet_cli.train(tiny(), iterations=1, backend="reference", checkpoint=tmp_path)
    rebuilt = copy.copy(caught.value)  # by the same protocol as a pool
    assert (str(rebuilt), rebuilt.exit_code) == (str(caught.value), Exit.UNWRITABLE)
