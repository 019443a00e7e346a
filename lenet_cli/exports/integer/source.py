"""The integer program as C: a header for the caller, and a source with `steps.c` and the constants."""

import math
import re
import textwrap
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from lenet_cli.exports.c_text import array, prefix_of, string
from lenet_cli.exports.integer.plan import Plan, Step, Window
from lenet_cli.exports.integer.reference import SCORE_SCALE, Constants, Program, Rescale
from lenet_cli.model.layers import Dense
from lenet_cli.model.model import IMAGES
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

_HEADER = """\
/* Written by lenet-train: a neural network that needs no heap and no floats.
 *
{about}
 */
#ifndef {macro}_API_H
#define {macro}_API_H

#include <stdint.h>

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

/* Holds the outputs of the steps. Each reuses what earlier steps have finished with. */
static uint8_t arena[{arena}];

{steps}
{constants}
const char *const {prefix}_class_names[{macro}_CLASSES] = {{{names}}};

int {prefix}_classify(const uint8_t *pixels, int32_t *scores)
{{
{calls}
}}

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
_PREPARATIONS = {
    "strokes": "It was trained on light strokes in the middle of a black image.",
    "resize": "Give it pictures that are already of its size, as --fit={fit} makes them.",
}


def header_path(source: Path) -> Path:
    if not source.name.isprintable() or re.search(r"""["'\\?]""", source.name):
        raise LenetError(f"{source.name}: C cannot #include a name with quotes, ? or \\; choose another name")
    return source.with_name(f"{source.stem}_api.h")


def _prefix(path: Path) -> str:
    """C++ reserves names with two underscores in a row."""
    return re.sub("_+", "_", prefix_of(path.stem)).rstrip("_")


def to_c(program: Program, weights: Weights, path: Path, sample: Array) -> dict[Path, bytes]:
    """The source at `path`, and its header. `sample` is the image for the self-test."""
    plan, model, prefix, header = program.plan, weights.model, _prefix(path), header_path(path)
    preparation = _PREPARATIONS[weights.record.preparation].format(fit=weights.record.fit or "stretch")
    about = f"Layers: {model.layer_list.replace(',', ', ')}. It takes {plan.sizes}. {preparation}"
    calls = [f"run_step(&{step.name}_step, pixels);" for step in plan.steps[:-1]]
    calls.append(f"return run_class_layer(&{plan.steps[-1].name}_step, scores);")
    fields = dict(zip(("channels", "height", "width"), model.input_shape, strict=True)) | {
        "prefix": prefix,
        "macro": prefix.upper(),
        "about": textwrap.fill(about, 110, initial_indent=" * ", subsequent_indent=" * "),
        "classes": model.classes,
        "score_scale": max(1, round(SCORE_SCALE * weights.record.temperature)),
        "header": header.name,
        "arena": plan.arena_bytes,
        "steps": files(__package__).joinpath("steps.c").read_text(),
        "constants": "\n".join(
            part for pair in zip(plan.steps, program.constants, strict=True) for part in _step(plan, *pair)
        ),
        "names": ", ".join(map(string, weights.labels)),
        "calls": textwrap.indent("\n".join(calls), "    "),
        "sample": array("sample_pixels", sample) + array("sample_scores", program.scores(sample[None])[0]),
    }
    return {path: _SOURCE.format(**fields).encode(), header: _HEADER.format(**fields).encode()}


def _step(plan: Plan, step: Step, constants: Constants) -> Iterator[str]:
    """Its arrays, and then its Step. The members go by their order, since older C++ cannot name them."""
    yield f"/* {', '.join(f'{node.name}: {node.layer}' for node in step.nodes)} */"
    arrays = {
        "weights": constants.weights,
        "rescales": constants.rescale,
        "table": constants.table,
        "shortcut": constants.shortcut,
        "average": constants.average,
    }
    for role, values in arrays.items():
        if isinstance(values, Rescale):
            yield _rescales(f"{step.name}_{role}", values, constants.pools_lowest * (role == "rescales"))
        elif values is not None:
            yield array(f"{step.name}_{role}", values)
    starts = {IMAGES: "PIXELS", **plan.starts}
    shape = step.nodes[0].input_shape
    members = {
        "the starts of input, shortcut and output": [
            "NOWHERE" if each is None else starts.get(each, "NOWHERE")
            for each in (step.input, step.shortcut, step.output)
        ],
        "the shapes of input, unpooled and output": map(
            _braced,
            (
                (1, 1, math.prod(shape)) if step.first(Dense) else shape,
                step.unpooled_shape,
                step.output_shape,
            ),
        ),
        "kernel, pool": (_braced(Window.of(node)) for node in (step.weighted, step.pool)),
        "input_zero, average_zero": (constants.input_zero, constants.average_zero),
        ", ".join(arrays): (
            "NULL" if each is None else f"{step.name}_{role}" for role, each in arrays.items()
        ),
    }
    lines = (f"    {', '.join(map(str, values))}, /* {what} */\n" for what, values in members.items())
    yield f"static const Step {step.name}_step = {{\n{''.join(lines)}}};\n"


def _rescales(name: str, rescale: Rescale, pools_lowest: Array) -> str:
    items = [_braced(row) for row in zip(*rescale, pools_lowest, strict=False)]
    lines = (", ".join(items[start : start + 4]) for start in range(0, len(items), 4))
    return f"static const Rescale {name}[{len(items)}] = {{\n    " + ",\n    ".join(lines) + "\n};\n"


def _braced(numbers: tuple[int, ...]) -> str:
    return "{" + ", ".join(str(int(number)) for number in numbers) + "}"
