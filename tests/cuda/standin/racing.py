"""Takes two steps of a case, and prints the kernels that ran.

test_races.py calls it under ThreadSanitizer, with or without a planted fault.
"""

import functools

import pytest

from lenet_cli.backends.cuda import sources, sums

sources.THREADS = 4  # so that small layers have several blocks, and no launch has too many threads
sums._UNCUT_SPAN = 1


def main(name, right="", wrong=""):
    from lenet_cli.backends.backend import Backend
    from lenet_cli.backends.context import TrainingContext
    from lenet_cli.backends.cuda.backend import CudaBackend
    from tests.cuda import standin, test_races
    from tests.support.conformance import inputs

    patch, case = pytest.MonkeyPatch(), test_races.CASES[name]
    machine = standin.install(patch)
    standin.plant(patch, right, wrong)
    patch.setattr(standin.host_kernels, "build", functools.partial(standin.host_kernels.build, racing=True))
    (weights, images, labels, chunk), losses = inputs(case), []
    for backend in (CudaBackend(capture=False), Backend()):
        state = backend.place(weights, case.optimizer.moments)
        given = images.astype("f4") if name == "features" else images
        losses.append(
            TrainingContext(backend, state, case.step_config, case.batch, given, labels).train(chunk[:2])
        )
    assert right or losses[0] == pytest.approx(losses[1], rel=1e-3)
    print(*(f"{kernel}:{blocks}" for kernel, blocks in machine.blocks.items()))
