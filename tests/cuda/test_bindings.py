"""What we say about NVIDIA's and CuPy's interfaces, checked against the real ones. No GPU is needed."""

import ctypes
import inspect
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import cupy
import pytest

from lenet_cli.backends.cuda import installation, libraries
from lenet_cli.backends.cuda.libraries import PROTOTYPES, Libraries
from lenet_cli.backends.cuda.products import TILES, constants_of
from lenet_cli.backends.cuda.sources import kernel_files, kernel_source
from lenet_cli.system.errors import LenetError
from tests.cuda.standin import fake_cupy, fake_libraries
from tests.cuda.standin.host_kernels import kernel_names

pytestmark = pytest.mark.without_gpu

MAJOR = (
    cupy.cuda.runtime.runtimeGetVersion() // 1000
)  # `make test-cuda` runs this under both extras and Colab's
INCLUDES = sorted(Path(sysconfig.get_path("purelib"), "nvidia").glob("*/include"))
CONSTANTS = {name: value for name, value in vars(libraries).items() if name.startswith(("CUDNN_", "CUBLAS_"))}
A_KERNEL_OF_EACH_FILE = {file: name for name, file in kernel_files().items() if name != "multiply"}.values()
SOURCES = {name: kernel_source(name, SIZE=3, STRIDE=2) for name in A_KERNEL_OF_EACH_FILE} | {
    f"{tile.rows}x{tile.columns}": kernel_source("multiply", **constants_of(tile)) for tile in TILES
}

# Has the compiler write out a function's prototype in the notation of the table.
PREAMBLE = """
#include <string_view>
#include <type_traits>
#include <cublas_v2.h>
#include <cudnn.h>
template <typename T> constexpr char code() {
    if constexpr (std::is_void_v<T>) return 'v';
    else if constexpr (std::is_same_v<T, const char*>) return 's';
    else if constexpr (std::is_pointer_v<T>) return 'p';
    else if constexpr (std::is_same_v<T, size_t>) return 'z';
    else return (std::is_same_v<T, int> || std::is_enum_v<T>) && sizeof(T) == sizeof(int) ? 'i' : '?';
}
template <typename Result, typename... Arguments>
constexpr bool matches(Result (*)(Arguments...), std::string_view prototype) {
    const char codes[] = {code<Result>(), ':', code<Arguments>()..., 0};
    return prototype == codes;
}
"""


def compiler(source, *flags):
    folders = [f"-I{folder}" for folder in INCLUDES]
    command = ["g++", "-std=c++17", "-w", *folders, *flags, "-x", "c++", "-"]
    return subprocess.run(command, input=PREAMBLE + source, capture_output=True, text=True)


def false_claims(claims):
    source = "".join(f'static_assert({claim}, "claim {index}");\n' for index, claim in enumerate(claims))
    result = compiler(source, "-fsyntax-only")
    false = [claims[int(index)] for index in re.findall(r"assertion failed: claim (\d+)", result.stderr)]
    assert result.stderr.count("error") == len(false), result.stderr
    return false


@pytest.mark.parametrize("architecture", ["sm_70"] * (MAJOR == 12) + ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("program", SOURCES)
def test_every_kernel_compiles_with_nvrtc(architecture, program):
    nvrtc, source = cupy.cuda.nvrtc, SOURCES[program]
    program = nvrtc.createProgram(source, "kernels.cu", (), ())
    try:
        nvrtc.compileProgram(program, (f"-arch={architecture}", "-ftz=true"))
    finally:
        remarks = nvrtc.getProgramLog(program).strip("\0").splitlines()
        assert not [line for line in remarks if "Architectures prior to" not in line]  # not even a warning
    binary = nvrtc.getCUBIN(program)
    nvrtc.destroyProgram(program)
    assert len(kernel_names(source)) == source.count("\nKERNEL") > 0
    for name in kernel_names(source):
        assert f".text.{name}\0".encode() in binary


def test_the_table_agrees_with_the_headers():
    claims = [f'matches({name}, "{prototype}")' for name, prototype in PROTOTYPES.items()]
    claims += [f"{name} == {value}" for name, value in CONSTANTS.items()]
    assert false_claims(claims) == []


def test_the_header_check_catches_planted_errors():
    planted = [
        'matches(cublasSetWorkspace_v2, "i:ppi")',
        'matches(cudnnSetStream, "i:p")',
        'matches(cudnnGetVersion, "i:")',
        "CUDNN_FMA_MATH == 2",
    ]
    assert false_claims(planted) == planted


def test_the_stand_in_takes_arguments_in_the_order_of_the_headers():
    """Types cannot tell x from dy. Names can, and the stand-in then notices a back end that swaps them."""
    headers = compiler("", "-E", "-P").stdout
    replaced = [name for name in PROTOTYPES if hasattr(fake_libraries, name)]
    assert all(
        name in replaced or re.search("Descriptor|MathType|String|Version", name) for name in PROTOTYPES
    )
    for name in replaced:
        declared = re.findall(r"(\w+)\s*[,)]", re.search(rf"\b{name}\s*\([^;]*;", headers).group())
        assert list(inspect.signature(getattr(fake_libraries, name)).parameters) == declared, name


def test_the_real_libraries_have_every_symbol_and_explain_their_errors():
    real = Libraries()
    assert real.functions.keys() == PROTOTYPES.keys()
    assert real.functions["cudnnGetVersion"]() // 10000 == 9
    descriptor = real.create("cudnnCreateTensorDescriptor")
    with pytest.raises(LenetError, match="cudnnSetTensor4dDescriptor failed: CUDNN_STATUS_BAD_PARAM"):
        real.call("cudnnSetTensor4dDescriptor", descriptor, 0, 0, -1, 1, 1, 1)
    with pytest.raises(LenetError, match=r"cublasSetStream_v2 failed: .*not initialized"):
        real.call("cublasSetStream_v2", None, None)


def test_an_extra_brings_libraries_for_one_version_of_cuda():
    without_compiling = SimpleNamespace(cuda=cupy.cuda, RawModule=lambda code: SimpleNamespace(compile=dict))
    real = installation.load_libraries(without_compiling, "", 75)
    assert real.functions["cudnnGetCudartVersion"]() // 1000 == MAJOR and not installation._absent_wheels()


def test_cupy_is_imported_though_its_cache_cannot_be_made():
    Path("file").touch()
    code = f"from {installation.__name__} import *; find_gpus()"
    variables = os.environ | {"CUPY_CACHE_DIR": "file/cache"}
    errors = subprocess.run(
        [sys.executable, "-c", code], env=variables, capture_output=True, text=True
    ).stderr
    assert "set CUPY_CACHE_DIR to a writable folder" in errors and "cannot be imported" not in errors


def test_cudnn_is_found_without_the_pathfinder(monkeypatch):
    def unknown(name):
        raise ValueError(name)

    monkeypatch.setattr("cuda.pathfinder.load_nvidia_dynamic_lib", unknown)
    assert libraries.load("cudnn")._name.endswith("nvidia/cudnn/lib/libcudnn.so.9")


def test_cudnn_is_sought_by_its_windows_name_there(monkeypatch):
    (folder := Path("nvidia/cudnn/bin").absolute()).mkdir(parents=True)
    (folder / "cudnn64_9.dll").touch()
    opened = []
    monkeypatch.setattr(
        "cuda.pathfinder.load_nvidia_dynamic_lib", int
    )  # which raises ValueError, as 1.6 does
    monkeypatch.setattr(libraries, "sys", SimpleNamespace(platform="win32", path=[Path.cwd()]))
    monkeypatch.setattr(ctypes, "CDLL", opened.append)
    libraries.load("cudnn")
    assert opened[:2] == [str(folder / "cudnn64_9.dll"), str(folder / "cudnn_graph64_9.dll")]


def test_another_cudnn_on_the_library_path_is_not_mixed_in(tmp_path):
    parts = [file.name for file in Path(libraries.load("cudnn")._name).parent.glob("libcudnn_*")]
    parts.remove("libcudnn_adv.so.9")  # recurrent layers, which we never call
    for name in parts:
        (tmp_path / name).write_text("opening this would fail")
    code = f"from {libraries.__name__} import *; load('cudnn'); [ctypes.CDLL(name) for name in {parts}]"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"LD_LIBRARY_PATH": tmp_path}, check=True)


def parameter_names(function):
    try:
        names = list(inspect.signature(function).parameters)
    except ValueError:  # Cython writes the signature into the docstring instead
        inside = re.search(r"\((.*)\)", function.__doc__).group(1)
        names = re.findall(r"(\w+)(?:=(?:\(\)|[^,]*))?(?:,|$)", inside)
    return [name for name in names if name != "self"]


def assert_imitates(fake, real, path):
    if isinstance(fake, type) and issubclass(fake, Exception):
        assert (fake.__module__, fake.__bases__) == (real.__module__, real.__bases__), path
        return
    # Arrays, graphs and kernels are made by CuPy alone, so their constructors are no part of the interface.
    if callable(fake) and fake not in (fake_cupy.ndarray, fake_cupy.Graph, fake_cupy.RawKernel):
        names, parameters = parameter_names(real), inspect.signature(fake).parameters
        for place, name in enumerate(parameter_names(fake)):
            by_name = parameters[name].kind == inspect.Parameter.KEYWORD_ONLY
            assert name in names if by_name else name == names[place], path
    if isinstance(fake, SimpleNamespace | type):
        for name, member in vars(fake).items():
            if not name.startswith("_") or name in ("__call__", "__version__"):
                assert_imitates(member, getattr(real, name), f"{path}.{name}")
            elif name.endswith("__") and inspect.isfunction(member):
                assert hasattr(real, name), f"{path}.{name}"


def test_the_stand_in_has_only_names_and_keywords_of_the_real_cupy():
    assert_imitates(fake_cupy.cupy, cupy, "cupy")
    # What the stand-in's functions return, and the attributes of its instances.
    assert_imitates(fake_cupy.cupy.get_default_memory_pool(), cupy.get_default_memory_pool(), "pool")
    assert hasattr(cupy.cuda.MemoryPointer, "ptr")
    assert {"ptr", "device_id"} <= vars(cupy.cuda.Stream.null).keys()


@pytest.mark.parametrize("fake", [lambda shape, kind: 0, lambda dtype: 0, lambda shape, *, pinned: 0])
def test_the_cupy_check_catches_a_planted_keyword(fake):
    with pytest.raises(AssertionError):
        assert_imitates(fake, cupy.zeros, "zeros")
