"""LLVM itself: from a module's text to an object file, and from that to an address in this process."""

import functools
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from lenet_cli.backends.cpu.compiler.target import Target

VERSIONS = llvmlite.__version__, llvm.llvm_version_info
_IS_LLVM_15 = llvm.llvm_version_info < (16,)  # llvmlite 0.44, which the Numba of many notebooks needs


def optimise(text: str, target: Target) -> Any:
    """Kernels name their vectors and unroll their own loops, which spares LLVM its slowest passes."""
    module, machine = llvm.parse_assembly(text, _context()), target_machine(target)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def object_file(text: str, target: Target) -> bytes:
    return bytes(target_machine(target).emit_object(optimise(text, target)))


def load(objects: dict[str, bytes], target: Target) -> dict[str, int]:
    """The address of the function that each object file is named after."""
    engine = _engine(target)
    for code in objects.values():
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    addresses = {name: engine.get_function_address(name) for name in objects}
    if missing := [name for name, address in addresses.items() if not address]:
        raise RuntimeError(f"LLVM did not load {missing[0]}")
    return addresses


def target_machine(target: Target) -> Any:
    if _IS_LLVM_15:
        llvm.initialize()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, jit=True
    )


@functools.cache
def _context() -> Any:
    """Our own. Kernels have opaque pointers, and llvmlite 0.44's switch for those would reach Numba too."""
    return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True)) if _IS_LLVM_15 else llvm.create_context()


@functools.cache
def _engine(target: Target) -> Any:
    """It owns the loaded code, so it lives as long as the process."""
    llvm.check_jit_execution()
    return llvm.create_mcjit_compiler(llvm.parse_assembly("", _context()), target_machine(target))
