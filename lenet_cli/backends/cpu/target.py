"""The vector unit that kernels are compiled for."""

import os
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from lenet_cli.errors import LenetError

OVERRIDE = "LENET_VECTOR_UNIT"


@dataclass(frozen=True)
class Target:
    name: str
    lanes: int  # floats in a register
    registers: int
    triple: str
    cpu: str
    features: str = ""

    def machine(self) -> Any:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.cpu, self.features, opt=3, jit=True)


def usable_targets() -> list[Target]:
    """What this processor and its operating system can run, widest first."""
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    if not triple.startswith("x86_64"):
        name = "neon" if triple.startswith(("aarch64", "arm64")) else "generic"
        return [Target(name, 4, 32, triple, cpu)]
    has = llvm.get_host_cpu_features()
    targets = [Target("sse", 4, 16, triple, "x86-64")]
    if has["avx2"] and has["fma"]:
        targets.insert(0, Target("avx2", 8, 16, triple, "x86-64", "+avx2,+fma"))
    if has["avx512f"] and has["avx512vl"]:
        targets.insert(0, Target("avx512", 16, 32, triple, "x86-64", "+avx512f,+avx512vl"))
    best = targets[0]  # gets all that the host has, and its scheduling model
    return [Target(best.name, best.lanes, best.registers, triple, cpu, has.flatten()), *targets[1:]]


def host_target() -> Target:
    targets = {target.name: target for target in usable_targets()}
    name = os.environ.get(OVERRIDE) or next(iter(targets))
    if name not in targets:
        raise LenetError(f"{OVERRIDE}={name!r}: this processor runs only {', '.join(targets)}; pick one")
    return targets[name]
