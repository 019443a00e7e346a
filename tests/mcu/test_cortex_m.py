"""`make test-mcu`: exports on an emulated Cortex-M0 and M4. Their counts of instructions are exact."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.mcu import NETWORKS, OTHERS, exported
from examples.mcu.emulator import CORES, emulate
from lenet_cli.exports.integer.sizes import Sizes
from tests.data.samples import write_folders
from tests.support.commands import ROOT, tiny

KB = 1024
# ARM's names for libgcc's float routines, and gcc's own.
FLOAT_ROUTINE = re.compile(r"\b__(?:aeabi_(?:c?[fd]|u?[il]2[fd])|\w*[sd]f(?:\d|[sd]i)?\b)\w*")


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["meter", "residual", "separable", "pools"])
def test_every_core_gives_the_references_bits_and_about_the_estimated_count(name):
    program, images = exported(".", *(NETWORKS | OTHERS)[name])
    sizes, images = Sizes.of(program.plan), np.concatenate([images, np.full_like(images[:1], 255)])
    for core in CORES:
        run = emulate(Path(), images, core)
        assert np.array_equal(run.scores, program.scores(images))
        assert ("smlad" in output_of("arm-none-eabi-objdump", "-d", "network.elf")) == (core == "m4")
        if estimate := getattr(sizes, f"{core}_instructions", None):
            assert estimate == pytest.approx(run.instructions, rel=0.25)


def test_the_dsp_instructions_need_no_intrinsics():
    """Arduino's GCC 7 announces the instructions, and has none of them in its arm_acle.h."""
    exported(".", *OTHERS["separable"])
    Path("arm_acle.h").write_text("")
    for language in ("c", "c++"):
        flags = "-mcpu=cortex-m4", "-mthumb", "-Os", "-Wall", "-Werror", "-I.", "-x", language
        assert "smlad" in output_of("arm-none-eabi-gcc", *flags, "-S", "network.c", "-o", "-")


def test_the_clock_counts_instructions():
    Path("network_api.h").write_text(
        "enum { NETWORK_INPUT_CHANNELS = 1, NETWORK_INPUT_HEIGHT = 1, NETWORK_INPUT_WIDTH = 1 };\n"
        "enum { NETWORK_CLASSES = 1 };\n"
        "int network_classify(const void *, void *), network_self_test(void);\n"
    )
    Path("network.c").write_text(
        "int network_self_test(void) { return 1; }\n"
        "int network_classify(const void *x, void *y) { int n = 500000; "
        '__asm__ volatile(".syntax unified\\n1: subs %0, #1\\n bne 1b" : "+l"(n) :: "cc"); return x == y; }\n'
    )
    for core in CORES:
        assert emulate(Path(), np.zeros((1, 1, 1, 1), np.uint8), core).instructions == pytest.approx(
            1e6, 1e-3
        )


def test_the_example_runs_a_folder_and_tiny_keeps_its_budget(cli):
    cli("--preset=tiny", "--epochs=1", "--random_seed=1", "--save_data", "--backend=cpu")
    write_folders("pictures", *(each[:50] for each in tiny("t10k")))
    example = sys.executable, ROOT / "examples" / "mcu" / "run.py", "pictures"
    text = output_of(*example, "--core=m0", "--optimise=s")
    assert len(re.findall(r"pictures/(\d)/.*: \1$", text, re.MULTILINE)) >= 47 and "50 of 50" in text
    flash, ram = map(int, re.search(r"(\d+) bytes of flash; (\d+)", text.replace(",", "")).groups())
    assert flash <= 16 * KB and ram <= 3 * KB
    assert "50 of 50" in output_of(*example, "--camera")


def test_no_float_routine_is_linked_and_avr_is_refused():
    exported(".", *OTHERS["separable"])
    emulate(Path(), np.zeros((1, 30, 40), "<u2"), "m0")
    assert not FLOAT_ROUTINE.findall(output_of("arm-none-eabi-nm", "example.elf"))
    refused = subprocess.run(["gcc", "-D__AVR__", "-E", "network.c"], capture_output=True, text=True)
    assert refused.returncode and "AVR is not supported" in refused.stderr


@pytest.mark.parametrize("expression", ["x * 0.5f", "x / 3.0", "*(float *)x > 1", "*(float *)x"])
def test_a_float_routine_would_be_noticed(expression):
    Path("float.c").write_text(f"int _start(int x) {{ return {expression}; }}")
    output_of(
        "arm-none-eabi-gcc", "-mcpu=cortex-m0", "-mthumb", "-nostartfiles", "float.c", "-o", "float.elf"
    )
    assert FLOAT_ROUTINE.findall(output_of("arm-none-eabi-nm", "float.elf"))
