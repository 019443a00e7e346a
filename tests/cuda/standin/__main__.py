"""`python -m tests.cuda.standin ARGUMENTS` is `lenet-train ARGUMENTS` on four stand-in GPUs."""

import pytest

from lenet_cli.cli.main import main
from tests.cuda.standin import install

install(pytest.MonkeyPatch())
main()
