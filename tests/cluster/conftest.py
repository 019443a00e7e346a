import shutil

import pytest

from tests.cluster.hosts import PACKAGES, require_hosts


def pytest_collection_modifyitems():
    require_hosts()
    if not all(map(shutil.which, ("mpiexec.openmpi", "slurmctld", "slurmd", "sbatch"))):
        pytest.exit(f"run: {PACKAGES}", 1)
