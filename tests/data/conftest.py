import pytest

from lenet_cli.system.flags import spelled_for_command


@pytest.fixture(autouse=True)
def as_the_command():
    with spelled_for_command():
        yield
