"""`make test-mcu`: the `tiny` network, briefly trained, in the example on an emulated Cortex-M0."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.c_programs import compiled, run_on
from tests.support.commands import ROOT, tiny

FLASH, RAM = 16 * 1024, 3 * 1024
# ARM's names for libgcc's float routines, and gcc's own.
FLOAT_ROUTINE = re.compile(r"\b__(?:aeabi_(?:c?[fd]|u?[il]2[fd])|\w*[sd]f(?:\d|[sd]i)?\b)\w*")


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def tools():
    if not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")):
        pytest.fail("run: apt-get install gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm", False)


def test_the_example_classifies_digits_within_its_budget(cli, capsys):
    assert cli("--preset=tiny", "--epochs=1", "--random_seed=1", "--save_data", "--backend=cpu").status == 0
    assert cli("export", "digits.c", "--backend=cpu").status == 0
    text = output_of("make", "-s", "-C", ROOT / "examples" / "mcu", f"FOLDER={Path.cwd()}")
    code, data, bss = map(int, re.search(r"(\d+)\s+(\d+)\s+(\d+).*network.elf", text).groups())
    stack, right = (int(re.search(rf"{name}: (\d+)", text)[1]) for name in ("Stack", "Right"))
    images, labels = tiny("t10k")
    with capsys.disabled():
        print(
            f"\nFlash: {code + data:,} of {FLASH:,} bytes. RAM: {data + bss:,} and a stack of {stack}, ",
            end="",
        )
        print(f"{data + bss + stack:,} of {RAM:,}. Right: {right} of {len(labels)} digits.")
    answers = re.search(r"example.elf\n(.*)Right", text, re.DOTALL)[1].split()
    assert list(map(int, answers)) == run_on(compiled("digits"), images)[0].tolist()
    assert right >= 0.96 * len(labels) and "Self-test: passed" in text
    assert code + data <= FLASH and data + bss + stack <= RAM
    assert not FLOAT_ROUTINE.findall(output_of("arm-none-eabi-nm", "example.elf"))


@pytest.mark.parametrize("expression", ["x * 0.5f", "x / 3.0", "*(float *)x > 1", "*(float *)x"])
def test_a_float_routine_would_be_noticed(expression):
    Path("float.c").write_text(f"int _start(int x) {{ return {expression}; }}")
    output_of(
        "arm-none-eabi-gcc", "-mcpu=cortex-m0", "-mthumb", "-nostartfiles", "float.c", "-o", "float.elf"
    )
    assert FLOAT_ROUTINE.findall(output_of("arm-none-eabi-nm", "float.elf"))
