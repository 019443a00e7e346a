"""Processors that are not at hand: the code for them is compiled and read."""

import re

import numpy as np
import pytest

from lenet_cli.backends.buffers import StepConfig
from lenet_cli.backends.context import TrainingContext
from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.backends.cpu.compiler import machine
from lenet_cli.backends.cpu.compiler.arguments import signature_of
from lenet_cli.backends.cpu.compiler.frontend import translate
from lenet_cli.backends.cpu.compiler.language import pair_products
from lenet_cli.backends.cpu.compiler.target import OVERRIDE, host_target, targets_for, usable_targets
from lenet_cli.backends.cpu.runtime.team import Team, work
from lenet_cli.system.errors import LenetError
from tests.support.conformance import ADAMW, Case, inputs

AVX2 = dict.fromkeys(["sse2", "avx", "avx2", "fma"], True)
AVX512 = AVX2 | dict.fromkeys(["avx512f", "avx512vl", "avx512bw", "avx512dq"], True)
ARM, WINDOWS = "aarch64-unknown-linux-gnu", "x86_64-pc-windows-msvc"


def assembly(kernel, arguments, target):
    text = translate(kernel, signature_of(arguments), target, "entry")
    return machine.target_machine(target).emit_assembly(machine.optimise(text, target))


def assembly_of_a_step(target):
    case = Case("conv16x3,pool2,bn,relu,conv16x3,dropout0.1", (1, 12, 12), optimizer=ADAMW)
    backend, (weights, images, labels, _) = CpuBackend(1, target), inputs(case)
    backend.link = lambda *_: None
    step_config = StepConfig(5, optimizer=ADAMW, augment=True)
    sections = TrainingContext(backend, backend.place(weights, 2), step_config, 5, images, labels).sections
    return "".join(
        assembly(each.kernel, each.arguments, target) for stages in sections.values() for each in stages
    )


def test_an_arm_core_gets_no_sve_whatever_its_name_promises():
    (target,) = targets_for(ARM, "neoverse-v1", {"neon": True, "fp-armv8": True})
    code = assembly_of_a_step(target)
    assert re.search(r"fmla\s+v\d+\.4s", code) and not re.search(r"\bz\d+\.|\bptrue\b|\sbl\s", code)


def test_kernels_call_no_library_which_could_differ_from_run_to_run():
    code = assembly_of_a_step(targets_for(WINDOWS, "skylake-avx512", AVX512)[0])
    assert re.search(r"vfmadd\d+ps\s+%zmm", code)
    assert set(re.findall(r"(?:callq?\s+|movabsq\s+\$)([A-Za-z_][\w@]*)", code)) <= {
        "__chkstk",
        *re.findall(r"^([\w@]+):", code, re.M),
    }


@pytest.mark.parametrize("has_atomics", [False, True])
def test_an_arm_thread_waits_and_acquires_with_the_instructions_that_the_host_has(has_atomics):
    (target,) = targets_for(ARM, "cortex-a76", {"lse": has_atomics})
    code = assembly(work, (Team(2, host_target())._board,), target)
    assert (
        "isb" in code
        and "ldar" in code
        and ("casal" in code) == has_atomics
        and not re.search(r"\sbl\s", code)
    )


def test_x86_offers_each_unit_that_the_system_has_on():
    def names(features):
        return [target.name for target in targets_for(WINDOWS, "znver4", features)]

    assert names(AVX512) == ["avx512", "avx2", "sse"]
    assert names(AVX512 | {"avx512f": False}) == ["avx2", "sse"]
    assert names({}) == ["sse"]


def multiply_pairs(piece, words):
    words[0] += pair_products(words[1], words[2])


def test_pairs_are_used_where_they_beat_floats_and_take_one_instruction_where_there_is_one():
    def widest(cpu, features):
        return targets_for(WINDOWS, cpu, features)[0]

    vnni = widest("znver4", AVX512 | {"avx512vnni": True})
    assert vnni.gains_from_pairs and widest("znver3", AVX2).gains_from_pairs
    others = widest("skylake-avx512", AVX512), widest("znver2", AVX2), *targets_for(ARM, "neoverse-v1", {})
    assert not any(target.gains_from_pairs for target in others)
    assert re.search(r"vpdpwssd.*%zmm", assembly(multiply_pairs, (np.zeros((3, 16), np.int32),), vnni))


def test_an_unknown_vector_unit_is_refused(monkeypatch):
    monkeypatch.setenv(OVERRIDE, "mmx")
    with pytest.raises(LenetError, match=usable_targets()[0].name):
        host_target()
