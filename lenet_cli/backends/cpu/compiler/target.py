"""The processor that kernels are compiled for."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace

from lenet_cli.backends.cpu.compiler.language import VectorUnit
from lenet_cli.system.errors import LenetError

OVERRIDE = "LENET_VECTOR_UNIT"
_ONE_INTEGER_MULTIPLIER = ("haswell", "broadwell", "znver1", "znver2")  # beside two for floats


@dataclass(frozen=True)
class Target:
    name: str
    unit: VectorUnit
    triple: str
    cpu: str  # whose instructions may be used, together with the features
    features: str = ""
    tuned_for: str = "generic"

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def gains_from_pairs(self) -> bool:
        """Whether products of 16-bit integers beat floats. AVX-512 has no spare port to add them up."""
        if self.unit.lanes == 16:
            return "+avx512vnni" in self.features
        return self.is_x86 and self.tuned_for not in _ONE_INTEGER_MULTIPLIER

    @property
    def attributes(self) -> str:
        """Of a kernel. It calls no library, not even for memset, so it is the same wherever it is loaded."""
        bits = 32 * self.unit.lanes
        return (
            f'nounwind "no-builtins" "tune-cpu"="{self.tuned_for}" '
            f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
        )


def targets_for(triple: str, cpu: str, features: dict[str, bool]) -> list[Target]:
    """Widest first. A processor's name promises nothing, since a system can switch its features off."""
    listed = ",".join(f"{'+' if present else '-'}{name}" for name, present in sorted(features.items()))
    generic = Target("generic", VectorUnit(4, 32), triple, "generic", listed, cpu)
    if generic.is_arm:  # tiles have a fixed width, so SVE has nothing to add
        return [replace(generic, name="neon", features=f"{listed},+neon,-sve,-sme".lstrip(","))]
    if not generic.is_x86:
        return [replace(generic, cpu=cpu)]
    units = (
        ("avx512", VectorUnit(16, 32), ("avx512f", "avx512vl", "avx512bw", "avx512dq")),
        ("avx2", VectorUnit(8, 16), ("avx2", "fma")),
        ("sse", VectorUnit(4, 16), ()),
    )
    widest, *others = (
        Target(name, unit, triple, "x86-64", ",".join(f"+{each}" for each in needs), cpu)
        for name, unit, needs in units
        if all(features.get(each) for each in needs)
    )
    return [replace(widest, features=listed), *others]


def usable_targets() -> list[Target]:
    import llvmlite.binding as llvm

    features = {}
    with suppress(RuntimeError):  # some systems do not tell
        features = dict(llvm.get_host_cpu_features())
    return targets_for(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def host_target() -> Target:
    targets = {target.name: target for target in usable_targets()}
    name = os.environ.get(OVERRIDE) or next(iter(targets))
    if name not in targets:
        raise LenetError(f"{OVERRIDE}={name!r}: this processor runs only {', '.join(targets)}; pick one")
    return targets[name]
