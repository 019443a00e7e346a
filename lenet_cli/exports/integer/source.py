"""The integer program as C: a header for the caller, and a source with the code and the constants."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lenet_cli.exports.c_text import array, prefix_of, string
from lenet_cli.exports.integer.plan import IntegerPlan, Step, Window
from lenet_cli.exports.integer.reference import SCORE_SCALE, Constants, IntegerProgram, Rescale
from lenet_cli.exports.integer.sizes import Sizes
from lenet_cli.model.model import IMAGES
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError

_HEADER = """\
/* Written by lenet-train: a neural network that needs no heap and no floats.
 *
{about}
 */
#ifndef {macro}_API_H
#define {macro}_API_H

#include <stdint.h>

#ifdef __AVR__
#error "8-bit AVR is not supported: it would copy the weights to RAM. Use a 32-bit board."
#endif

#define {macro}_INPUT_CHANNELS {channels}
#define {macro}_INPUT_HEIGHT {height}
#define {macro}_INPUT_WIDTH {width}
#define {macro}_CLASSES {classes}
#define {macro}_SCORE_SCALE {score_scale} /* a score is the input of softmax, times this */

/* Set it to 1, here or with the compiler's -D, to include the self-test and its image. */
#ifndef {macro}_SELF_TEST
#define {macro}_SELF_TEST 0
#endif

#ifdef __cplusplus
extern "C" {{
#endif

extern const char *const {prefix}_class_names[{macro}_CLASSES];

/* Returns the class of an image: bytes from 0 (black) to 255 (white), as [channel][row][column].
 * `scores` gets one for each class, unless it is NULL. Calls share one arena, so they must not overlap.
 */
int {prefix}_classify(const uint8_t *pixels, int32_t *scores);
{frames}
#if {macro}_SELF_TEST
/* Returns 1 if a stored image gets exactly the scores that it got when this was written, and 0 if not. */
int {prefix}_self_test(void);
#endif

#ifdef __cplusplus
}}
#endif

#endif
"""
_SOURCE = """\
/* Written by lenet-train. The header says how to use it. */
#include "{header}"

#include <string.h>

enum {{ CHANNELS = {channels}, HEIGHT = {height}, WIDTH = {width} }}; /* of the image */
typedef {number} Number; /* which holds every size and place below */

/* Holds the outputs of the steps. Each reuses what earlier steps have finished with. */
static union {{
    uint8_t bytes[{arena}];
    uint32_t aligned;
}} memory;
static uint8_t *const arena = memory.bytes;
static int32_t highest[{waiting}];

{code}
{constants}
const char *const {prefix}_class_names[{macro}_CLASSES] = {{{names}}};

static int run_network(Run *run)
{{
{calls}
    return (int)run->answer;
}}

int {prefix}_classify(const uint8_t *pixels, int32_t *scores)
{{
    Run run = {{read_planes, pixels, scores, 0, 0, 0}};
    return run_network(&run);
}}
{frames}
#if {macro}_SELF_TEST
{sample}
int {prefix}_self_test(void)
{{
    int32_t scores[{macro}_CLASSES];
    {prefix}_classify(sample_pixels, scores);
    return memcmp(scores, sample_scores, sizeof scores) == 0;
}}
#endif
"""
_FRAME_HEADER = """
/* RGB565 has the low byte first, and RGB565_BIG_ENDIAN the high byte, as most camera modules send it. */
enum {{ {macro}_GREY, {macro}_RGB565, {macro}_RGB565_BIG_ENDIAN, {macro}_RGB888 }};

/* The same for a camera's frame in one of those formats, which it resizes as --fit={fit} does. Its rows
 * follow each other with no gap. Returns -1 for another format, or a side that is not from 1 to 4096.
 */
int {prefix}_classify_frame(const void *frame, int width, int height, int format, int32_t *scores);
"""
_FRAME_SOURCE = """
enum {{ GREY, RGB565, RGB565_BIG_ENDIAN, RGB888, LONGEST_SIDE = 4096 }};
enum {{ STRETCH, CROP, PAD, FIT = {FIT} }};

{frame_code}
int {prefix}_classify_frame(const void *bytes, int width, int height, int format, int32_t *scores)
{{
    if (width < 1 || height < 1 || width > LONGEST_SIDE || height > LONGEST_SIDE) return -1;
    if (format < GREY || format > RGB888) return -1;
    const Span down = span_of(height, HEIGHT, width, WIDTH), across = span_of(width, WIDTH, height, HEIGHT);
    const Frame frame = {{(const uint8_t *)bytes, width, format, down, across}};
    Run run = {{read_frame, &frame, scores, 0, 0, 0}};
    return run_network(&run);
}}
"""
_WEIGHT_ZERO = 128  # the byte that stands for a weight of 0, as in steps.c
_PREPARATIONS = {
    "strokes": "It was trained on light strokes in the middle of a black image.",
    "resize": "Its pictures were resized with --fit={fit}.",
}


def header_path(source: Path) -> Path:
    """Return the path of the header that goes with a C source, refusing a name that C cannot include."""
    if not source.name.isprintable() or re.search(r"""["'\\?]""", source.name):
        raise LenetError(f"{source.name}: C cannot #include a name with quotes, ? or \\; choose another name")
    return source.with_name(f"{source.stem}_api.h")


def _prefix(path: Path) -> str:
    """Return the prefix of the identifiers. It never gives two underscores in a row, which C++ reserves."""
    return re.sub("_+", "_", prefix_of(path.stem)).rstrip("_")


def to_c(
    program: IntegerProgram, weights: Weights, path: Path, sample: NDArray[np.uint8]
) -> dict[Path, bytes]:
    """Return the source at `path`, and its header. `sample` is the image for the self-test."""
    plan = program.plan
    model = weights.model
    prefix = _prefix(path)
    header = header_path(path)
    fit = weights.metadata.fit or "stretch"
    preparation = _PREPARATIONS[weights.metadata.preparation].format(fit=fit)
    about = f"Layers: {model.layer_list.replace(',', ', ')}. It takes {Sizes.of(plan)}. {preparation}"
    kinds = ["products" if step.mixes_channels else "channels" for step in plan.steps]
    calls = (f"run_{kind}(run, &{step.name}_step);" for kind, step in zip(kinds, plan.steps, strict=True))
    shapes = (step.input_shape + Window.of(step.sum) + Window.of(step.pool) for step in plan.steps)
    largest = max(plan.arena_bytes, model.classes, *map(max, shapes))
    definitions = [text for index, own in enumerate(program.constants) for text in _step(plan, index, own)]
    channels, height, width = model.input_shape
    fields = {
        "channels": channels,
        "height": height,
        "width": width,
        "prefix": prefix,
        "macro": prefix.upper(),
        "about": textwrap.fill(about, 110, initial_indent=" * ", subsequent_indent=" * "),
        "classes": model.classes,
        "score_scale": max(1, round(SCORE_SCALE * weights.metadata.temperature)),
        "header": header.name,
        "arena": plan.arena_bytes,
        "waiting": plan.waiting_sums,
        "number": "uint16_t" if largest < 2**16 - 1 else "int32_t",
        "code": "\n".join(map(_code, ["steps", *sorted(set(kinds))])),
        "frame_code": _code("frames"),
        "fit": fit,
        "FIT": fit.upper(),
        "constants": "\n".join(definitions),
        "names": ", ".join(map(string, weights.labels)),
        "calls": textwrap.indent("\n".join(calls), "    "),
        "sample": array("sample_pixels", sample) + array("sample_scores", program.scores(sample[None])[0]),
    }
    takes_frames = channels in (1, 3)
    frame_source = _FRAME_SOURCE.format(**fields) if takes_frames else ""
    frame_header = _FRAME_HEADER.format(**fields) if takes_frames else ""
    return {
        path: _SOURCE.format(frames=frame_source, **fields).encode(),
        header: _HEADER.format(frames=frame_header, **fields).encode(),
    }


def _code(name: str) -> str:
    return files(__package__).joinpath(f"{name}.c").read_text()


def _step(plan: IntegerPlan, index: int, constants: Constants) -> Iterator[str]:
    """Yield the C for a step's arrays, and then for its Step struct.

    The struct's members are given in order, since older C++ cannot name them.
    """
    step = plan.steps[index]
    yield f"/* {', '.join(f'{node.name}: {node.layer}' for node in step.nodes)} */"
    arrays: dict[str, NDArray[np.uint8] | Rescale | None] = {
        "weights": None if constants.weights is None else _laid_out(step, constants.weights),
        "rescales": constants.rescale,
        "table": constants.table,
        "shortcut": constants.shortcut,
    }
    for role, values in arrays.items():
        if isinstance(values, Rescale):
            yield _rescales(f"{step.name}_{role}", values)
        elif values is not None:
            yield array(f"{step.name}_{role}", values)
    starts = (
        "NOWHERE" if position is None else plan.starts.get(position, "NOWHERE")
        for position in (step.input, step.shortcut, step.output)
    )
    reads_image = step.input == IMAGES
    mask = plan.image_rows - 1 if reads_image and plan.image_rows else "ALL_ROWS"
    members: dict[str, Iterable[object]] = {
        "the starts of input, shortcut, output and patches": (*starts, plan.patch_starts[index]),
        "input, output": map(_braced, (step.input_shape, step.output_shape)),
        "kernel, pool": map(_braced, (Window.of(step.sum), Window.of(step.pool))),
        "input_zero, reads_image, row_mask": (constants.input_zero, int(reads_image), mask),
        ", ".join(arrays): (
            "NULL" if each is None else f"{step.name}_{role}" for role, each in arrays.items()
        ),
    }
    lines = (f"    {', '.join(map(str, values))}, /* {what} */\n" for what, values in members.items())
    yield f"static const Step {step.name}_step = {{\n{''.join(lines)}}};\n"


def _laid_out(step: Step, weights: NDArray[np.int8]) -> NDArray[np.uint8]:
    """Return the weights as unsigned bytes, in the order in which products.c or channels.c reads them."""
    filters = len(weights)
    area = Window.of(step.sum).area
    channels_last = weights.reshape(filters, -1, area).transpose(0, 2, 1).reshape(filters, -1)
    rows: NDArray[np.uint8] = (channels_last.astype(int) + _WEIGHT_ZERO).astype(np.uint8)
    if step.mixes_channels:
        rows = np.pad(rows, ((0, filters % 2), (0, step.patch_bytes // 2 - step.taps)))
        rows = rows.reshape(-1, 2, rows.shape[1])
    return rows.swapaxes(-1, -2)


def _rescales(name: str, rescale: Rescale) -> str:
    items = [_braced(row) for row in zip(*rescale, strict=True)]
    lines = (", ".join(items[start : start + 4]) for start in range(0, len(items), 4))
    return f"static const Rescale {name}[{len(items)}] = {{\n    " + ",\n    ".join(lines) + "\n};\n"


def _braced(numbers: tuple[int, ...]) -> str:
    return "{" + ", ".join(map(str, numbers)) + "}"
