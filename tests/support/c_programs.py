"""Building an exported .c file strictly, with the sanitizers, and running it on images."""

import subprocess
from pathlib import Path

import numpy as np

WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-Wconversion", "-Wshadow"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CALLER = """
#include <stdio.h>
#include <stdlib.h>
#include "@_api.h"
int main(int count, char **words) {
    static uint8_t pixels[$_INPUT_CHANNELS * $_INPUT_HEIGHT * $_INPUT_WIDTH];
    int32_t row[1 + $_CLASSES];
    if (!@_self_test()) return 1;
#if $_INPUT_CHANNELS == 1 || $_INPUT_CHANNELS == 3
    if (count == 5) { /* one frame: its width, height, format and bytes */
        void *frame = malloc((size_t)atoi(words[4]));
        if (!fread(frame, (size_t)atoi(words[4]), 1, stdin)) return 3;
        row[0] = @_classify_frame(frame, atoi(words[1]), atoi(words[2]), atoi(words[3]), row + 1);
        fwrite(row, sizeof row, 1, stdout);
        free(frame);
    }
#endif
    (void)count, (void)words;
    for (int first = 1; fread(pixels, sizeof pixels, 1, stdin); first = 0) {
        row[0] = @_classify(pixels, row + 1);
        if (first && @_classify(pixels, NULL) != row[0]) return 2;
        fwrite(row, sizeof row, 1, stdout);
    }
    for (int i = 0; i < $_CLASSES; i++) fprintf(stderr, "%s%c", @_class_names[i], 0);
    return 0;
}
"""


def compiled(name, language="c", optimisation="-O1"):
    """The export is compiled as C or as C++, and its caller always as C."""
    Path("caller.c").write_text(CALLER.replace("@", name).replace("$", name.upper()))
    flags = [*WARNINGS, *SANITIZERS, optimisation, f"-D{name.upper()}_SELF_TEST"]
    standard = "-std=c99" if language == "c" else "-std=c++98"
    subprocess.run(["gcc", "-x", language, standard, *flags, "-c", f"{name}.c", "-o", "export.o"], check=True)
    subprocess.run(["gcc", "-std=c99", *flags, "caller.c", "export.o", "-o", "caller"], check=True)
    return "./caller"


def run_on(program, images):
    """The answers, the scores and the class names."""
    done = subprocess.run(program, input=np.ascontiguousarray(images).tobytes(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    rows = np.frombuffer(done.stdout, np.int32).reshape(len(images), -1)
    return rows[:, 0], rows[:, 1:], done.stderr.decode().split("\0")[:-1]
