"""Building an exported network.c for a Cortex-M, and running it under QEMU."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lenet_cli import LenetError

HERE = Path(__file__).absolute().parent
# QEMU's clock moves by a nanosecond an instruction, so a tick of SysTick is a fixed number of them.
MICROBIT = "microbit -global nrf51-soc.flash-size=0x400000 -global nrf51-soc.sram-size=0x400000", 62.5
MPS2 = "mps2-an386", 40
CORES = {
    "m0": ("-mcpu=cortex-m0", *MICROBIT),
    "m4": ("-mcpu=cortex-m4", *MPS2),
    "m4_portable": ("-mcpu=cortex-m4 -U__ARM_FEATURE_SIMD32", *MPS2),
}
COMPILE = (
    "arm-none-eabi-gcc -mthumb -std=c99 -Wall -Wextra -pedantic -Werror -ffunction-sections -fdata-sections "
    "-Wl,--gc-sections -nostartfiles --specs=nano.specs"
)
QEMU = (
    "qemu-system-arm -display none -monitor none -serial none -icount shift=0 -chardev stdio,id=text "
    "-semihosting-config enable=on,chardev=text -kernel example.elf -machine"
)


class Outcome(NamedTuple):
    answers: np.ndarray
    scores: np.ndarray
    instructions: int  # for an image
    flash: int  # bytes of the network alone, with its code
    ram: int  # with the stack


def emulate(folder: Path, images: np.ndarray, core: str, optimise: str = "-O2") -> Outcome:
    """`images` are (count, channels, height, width) bytes, or (count, height, width) RGB565 frames."""

    def run(*words: object) -> str:
        command = [str(word) for word in words]
        return subprocess.check_output(command, cwd=folder, stdin=subprocess.DEVNULL, text=True)

    if not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")):
        raise LenetError(
            "first run: apt-get install gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm"
        )
    cpu, machine, tick = CORES[core]
    build = *COMPILE.split(), *cpu.split(), optimise, "-T", HERE / "board.ld", "-I.", "network.c"
    frame = [f"-DFRAME_HEIGHT={images.shape[1]}", f"-DFRAME_WIDTH={images.shape[2]}"] * (images.ndim == 3)
    entry = "network_classify_frame" if frame else "network_classify"
    run(*build, f"-Wl,--entry={entry},--undefined=network_class_names", "-o", "network.elf")
    example = HERE / "main.c", HERE / "board.c", "-Wl,--entry=reset", "-DNETWORK_SELF_TEST"
    run(*build, *frame, *example, "-o", "example.elf")
    code, data, zeros = map(int, run("arm-none-eabi-size", "network.elf").splitlines()[1].split()[:3])
    (folder / "images").write_bytes(images.tobytes())
    rows = np.array([line.split() for line in run(*QEMU.split(), *machine.split()).splitlines()], int)
    ticks, stack = np.median(rows[:, :2], axis=0)  # an interrupt adds to a few
    return Outcome(rows[:, 2], rows[:, 3:], round(ticks * tick), code + data, data + zeros + int(stack))
