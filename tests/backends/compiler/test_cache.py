import functools
import logging
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lenet_cli.backends.cpu.compiler import cache, machine
from lenet_cli.backends.cpu.compiler.arguments import signature_of, table_of
from lenet_cli.backends.cpu.compiler.language import ENTRY_POINT
from tests.support.commands import COMMAND, ROOT, TINY, run_program
from tests.support.kernels import HOST, module_of

KERNELS = Path("kernels")
SCALING = """
    import functools, types
    FACTOR, settings = 2, types.ModuleType("settings")
    settings.inner = types.ModuleType("inner")
    settings.inner.OFFSET = 0

    class Rule:
        def shift(self):
            return 0.0

    @functools.cache
    def shift():
        return Rule().shift()

    def scaled(value, sign=1):
        return sum_of([value * FACTOR * sign for _ in range(1)])

    def sum_of(values):
        return values[0] + settings.inner.OFFSET + shift()

    def scale(piece, values, extra):
        for index in range(piece.first, piece.last):
            values[index] = scaled(values[index]) + extra
"""


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    """Leaves the kernels that other tests have loaded alone."""
    monkeypatch.setenv(cache.OVERRIDE, str(KERNELS.absolute()))
    monkeypatch.setattr(cache, "_addresses", {})
    monkeypatch.setattr(machine, "_engine", functools.cache(machine._engine.__wrapped__))


def in_a_new_process(source=SCALING, values=None, extra=0, target=HOST):
    """As far as the cache can tell."""
    cache._addresses.clear()
    machine._engine.cache_clear()
    arguments = np.arange(3.0) if values is None else values, extra
    kernel, table = module_of(source).scale, table_of(arguments)
    (address,) = cache.entry_points([(kernel, signature_of(arguments))], target)
    ENTRY_POINT(address)(table.ctypes.data, 0, 3, 0, 0)
    return arguments[0].tolist()[:3]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("= 2,", "= 3,", [0, 3, 6]),
        ("OFFSET = 0", "OFFSET = 1", [1, 3, 5]),
        ("return 0.0", "return 2.0", [2, 4, 6]),
        ("sign=1", "sign=-1", [0, -2, -4]),
        ("values[0] +", "-values[0] +", [0, -2, -4]),
        ("* sign", "* sign * 2", [0, 4, 8]),
    ],
)
def test_a_change_to_anything_that_a_kernel_reaches_compiles_it_again(old, new, expected):
    assert in_a_new_process() == [0, 2, 4]
    assert in_a_new_process(SCALING.replace(old, new)) == expected


def test_types_strides_constants_and_the_target_count_and_lengths_and_numpy_numbers_do_not(monkeypatch):
    def kernels_after(**changes):
        expected = [2 * value + changes.get("extra", 0) for value in changes.get("values", np.arange(3))[:3]]
        assert in_a_new_process(**changes) == expected
        return len(list(KERNELS.iterdir()))

    assert kernels_after() == kernels_after(values=np.arange(9.0)) == 1
    assert kernels_after(values=np.arange(3, dtype=np.float32)) == 2
    assert kernels_after(values=np.arange(6.0)[::2]) == 3
    assert kernels_after(extra=1) == 4
    assert kernels_after(extra=np.int32(1)) == kernels_after(extra=np.int32(2)) == 5
    assert kernels_after(target=replace(HOST, features="")) == 6
    monkeypatch.setattr(machine, "VERSIONS", "another LLVM")
    assert kernels_after() == 7


def test_a_damaged_cache_is_rebuilt(caplog):
    assert in_a_new_process() == [0, 2, 4]
    assert "Compiling" in caplog.text
    (file,) = KERNELS.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:-40] + bytes(40))
    assert in_a_new_process() == [0, 2, 4]
    assert file.read_bytes() == whole


def test_an_unwritable_cache_is_a_warning(caplog):
    KERNELS.touch()
    assert in_a_new_process() == [0, 2, 4]
    assert any(each.levelno == logging.WARNING and cache.OVERRIDE in each.message for each in caplog.records)


def test_a_full_cache_loses_the_kernel_unused_for_longest_and_no_other_file(monkeypatch):
    files = []
    for extra in (1, 2):
        in_a_new_process(extra=extra)
        files += set(KERNELS.iterdir()) - set(files)
        os.utime(files[-1], (extra, extra))
    strangers = [KERNELS / "notes.txt", KERNELS / f"photo_{'0' * 24}"]
    for stranger in strangers:
        stranger.write_bytes(b"mine")
        os.utime(stranger, (0, 0))
    monkeypatch.setattr(cache, "MAX_BYTES", 2.5 * files[0].stat().st_size)
    in_a_new_process(extra=1)
    in_a_new_process(extra=3)
    assert [path.exists() for path in (*files, *strangers)] == [True, False, True, True]
    assert len(list(KERNELS.iterdir())) == 4


@pytest.mark.parametrize("step", ["object_file", "load", "_engine"])
def test_a_failure_of_llvm_names_the_way_round(cli, monkeypatch, step):
    def fail(*_):
        raise OSError("LLVM has\nfailed")

    monkeypatch.setattr(machine, step, fail)
    assert cli(TINY, "--backend=cpu", "--model=dense3", status=1).refused(
        "LLVM has failed", "--backend=reference"
    )


def test_without_llvmlite_the_reference_still_runs():
    Path("llvmlite.py").write_text("raise OSError('cannot load libllvmlite')")
    assert run_program(*COMMAND, TINY, "--backend=cpu", status=1).refused("--backend=reference")
    run_program(*COMMAND, TINY, "--backend=reference", "--iterations=1", "--model=dense3")
    run_program(*COMMAND, "info")


TWO_THREADS = """
import sys, threading, lenet_cli
sys.setswitchinterval(1e-5)
train, barrier, results = lenet_cli.train, threading.Barrier(4), []

def run():
    barrier.wait()
    result = train(data_dir=sys.argv[1], backend="cpu", iterations=3, model="conv8x5s2,pool2", random_seed=1)
    results.append(result.network.weights["conv1"].tobytes())

threads = [threading.Thread(target=run) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert len(results) == 4 and len(set(results)) == 1
print(hash(tuple(results[0])))
"""


def test_threads_can_train_at_once_and_cold_and_warm_runs_give_the_same_bits():
    command = [sys.executable, "-c", TWO_THREADS, ROOT / "data" / "tiny"]
    assert len({run_program(*command).out for _ in range(3)}) == 1


def test_a_warm_run_imports_neither_the_front_end_nor_mpi():
    command = [
        COMMAND[0],
        "-X",
        "importtime",
        *COMMAND[1:],
        TINY,
        "--iterations=1",
        "--backend=cpu",
        "--model=dense3",
    ]
    cold, warm = (run_program(*command).err for _ in range(2))
    assert "frontend" in cold and "frontend" not in warm and "mpi4py" not in warm and "tqdm" not in warm
