"""The .c export: the reference against the float network, and the C against the reference."""

import itertools
import math
import random
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from examples.mcu.frames import fitted, from_rgb565, to_rgb565
from lenet_cli.exports import exporting
from lenet_cli.exports.integer.plan import IntegerPlan
from lenet_cli.exports.integer.reference import SCORE_SCALE
from lenet_cli.exports.integer.rounding import quantise
from lenet_cli.exports.integer.sizes import Sizes
from lenet_cli.exports.integer.source import to_c
from lenet_cli.images.resizing import resize
from lenet_cli.model.forward import outputs_of
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.layers import BatchNorm
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.model import Model
from lenet_cli.system.atomic import write_files
from lenet_cli.system.errors import LenetError
from tests.support.c_programs import WARNINGS, compiled, run_on
from tests.support.commands import PLAIN, ROOT, TINY, files_in, tiny, write_idx

MODELS = {
    "conv5x3,pool2,bn,relu,conv7x3same,bn,pool2,bn,dropout0.2,dense9,bn,relu": (1, 13, 15),
    "whiten2,gelu,conv6x3s2same,pool2,bn,gelu,conv4x2s3,sigmoid,pool3s2same": (3, 21, 18),
    "normalise,res3,res5s2,res5,gap": (3, 7, 10),
    "res2,avgpool3s2same,bn,conv4x3,tanh,avgpool2,relu,pool2s1,bn": (2, 19, 17),
    "dropout0.1,conv4x3,relu,pool3same,bn,tanh,relu,dense6,gelu": (1, 9, 8),
    "conv3x3s2same,bn,pool3,bn,gelu_exact,dw3s2same,bn,relu,conv5x1,dw2": (3, 41, 20),
    "normalise,uib4e2k3k3s2,uib4e2k3k0,uib4e3k0k5,gap,conv6x1,bn,relu": (3, 9, 12),
    "dw3same,pool2": (1, 14, 3),
    "dropout0.5": (2, 3, 4),
}
WORDS = (
    "conv3x3same conv4x1s2 dw3same res3 res4s2 bn bn relu tanh gelu pool2s1 pool3same pool1s2 avgpool3s2same "
    "dropout0.1"
)
DIGITS = ("--model=conv4x5,pool2,bn,relu,res6s2", "--preset=fast", "--epochs=3", "--learning_rate=0.02")


def network(layers, shape, seed=0):
    """Weights whose batch norms have scales of both signs, and images of all brightnesses."""
    generator = np.random.default_rng(seed)
    weights = initialise(Model.build(layers, shape, 5), "he", seed)
    for node in weights.model.nodes:
        for slot in node.parameters[not isinstance(node.layer, BatchNorm) :]:
            values = generator.uniform(0.5, 1.5, slot.size) * generator.choice([-1, 1], slot.size)
            slot.view(weights.parameters)[:] = values * (0.2 if slot.is_bias else 1)
    weights.statistics[:] += generator.uniform(0, 0.5, weights.statistics.shape)
    images = generator.integers(0, 256, (60, *shape)) * generator.uniform(0.2, 1, (60, 1, 1, 1))
    return weights, images.astype(np.uint8)


def with_extremes(images):
    speckled = 255 * np.random.default_rng(0).integers(0, 2, (20, *images.shape[1:]), np.uint8)
    return np.concatenate([images, np.zeros_like(images[:1]), np.full_like(images[:1], 255), speckled])


def assert_c_equals_the_reference(program, weights, images, language="c", optimisation="-O0"):
    """Optimising takes three times as long, and brings a few more warnings."""
    write_files(to_c(program, weights, Path("net.c"), images[0]))
    answers, scores, names = run_on(compiled("net", language, optimisation), images := with_extremes(images))
    assert np.array_equal(scores, program.scores(images))
    assert np.array_equal(answers, scores.argmax(axis=1)) and tuple(names) == weights.labels
    return scores


def assert_near_the_floats(program, weights, images, share=0.02):
    exact = outputs_of(weights, images)[weights.model.nodes[-1].position][:, :, 0, 0]
    assert np.abs(program.scores(images) / SCORE_SCALE - exact).mean() < share * np.abs(exact).mean()


@pytest.mark.parametrize(("layers", "language"), list(zip(MODELS, itertools.cycle(["c", "c++"]))))
def test_the_c_equals_the_reference_and_that_is_near_the_floats(layers, language):
    weights, images = network(layers, MODELS[layers])
    program = quantise(weights, images)
    assert_near_the_floats(program, weights, images)
    scores = assert_c_equals_the_reference(program, weights, images, language, "-O1")
    assert len(np.unique(scores)) > 50


@pytest.mark.parametrize("seed", range(40))
def test_any_order_of_layers_fuses_rightly_and_keeps_its_outputs_apart(seed):
    layers = ",".join(random.Random(seed).choices(WORDS.split(), k=5))
    weights, images = network(layers, (3, 17, 14), seed)
    program = quantise(weights, images)
    assert_near_the_floats(program, weights, images, 0.05)
    if seed < 6:  # compiling takes a while
        assert_c_equals_the_reference(program, weights, images[:5])
    plan, owners = program.plan, {}
    arena = np.full(plan.arena_bytes, -2)
    for step, patches in zip(plan.steps, plan.patch_starts, strict=True):
        arena[patches : patches + step.patch_bytes] = -2
        assert all(
            (arena[owners[each]] == each).all() for each in (step.input, step.shortcut) if each in owners
        )
        if step is not plan.steps[-1]:
            owners[step.output] = plan.starts[step.output] + np.arange(math.prod(step.output_shape))
            arena[owners[step.output]] = step.output
            assert (arena[patches : patches + step.patch_bytes] == -2).all()
            if (step.sum or step.pool) and step.input in owners:
                assert (arena[owners[step.input]] == step.input).all()


@pytest.mark.parametrize("factor", [0, 1e-12, 1e4])
def test_dead_and_huge_weights_overflow_nothing(factor):
    weights, images = network("res2,tanh,conv3x3,pool2,bn,relu,dense4", (1, 8, 8))
    weights.parameters[:] *= factor
    assert_c_equals_the_reference(quantise(weights, images), weights, images)


def test_a_filter_that_a_batch_norm_silences_keeps_its_bias():
    weights, images = network("conv4x3,pool2,bn", (1, 8, 8))
    weights.tensors()["bn1"][:2], weights.tensors()["conv1"][2] = (0, -1e-9), 0
    assert_near_the_floats(quantise(weights, images), weights, images)


def test_the_bias_makes_up_for_weights_that_round_to_nothing():
    weights, images = network("dense3", (1, 20, 20))
    weights.tensors()["ip1"][:], weights.tensors()["ip1"][:, 0] = 0.003, 1
    images = 128 + images % 9
    assert_near_the_floats(quantise(weights, images), weights, images)


def test_what_32_bits_cannot_hold_is_refused():
    weights, images = network("dense1", (1, 260, 260))
    weights.parameters[:] = 1
    with pytest.raises(LenetError, match=r"ip1 .* 67,600 inputs"):
        quantise(weights, images[:2])
    weights, images = network("dense1", (1, 250, 260))
    weights.parameters[:] = 1
    assert_c_equals_the_reference(quantise(weights, images[:2]), weights, images[:2])
    weights.parameters[:] = 1e37
    with pytest.raises(LenetError, match="overflow, as after diverging"):
        quantise(weights, images[:2])


def test_sizes():
    def sizes(layers):
        return Sizes.of(IntegerPlan.of(Model.build(layers, (1, 28, 28), 10)))[:3]

    # LeNet stores only its pooled maps. At its peak it also has two patches, and 100 sums that wait.
    assert sizes("lenet") == (430_560 + 8 * 580, 20 * 12 * 12 + 50 * 4 * 4 + 2 * 500 + 400, 2_293_000)
    # A block writes over its shortcut.
    assert sizes("conv4x1,res4,res4,gap")[1] == 2 * 4 * 28 * 28 + 2 * 36 + 16
    assert sizes("conv4x1,pool3,bn,gelu") == (16 + 3240 + 8 * 14 + 256, 3 * 4 * 81 + 32, 4 * 27 * 27 + 3240)


@pytest.mark.parametrize(("fit", "channels"), [("stretch", 3), ("crop", 1), ("pad", 3)])
def test_a_frame_of_any_size_and_format_is_fitted_as_in_training(fit, channels):
    weights, images = network("conv4x3s2same,pool2,relu", shape := (channels, 24, 20))
    weights, program = replace(weights, metadata=ModelMetadata(shape, fit=fit)), quantise(weights, images)
    write_files(to_c(program, weights, Path("net.c"), images[0]))
    caller = compiled("net")
    for size in (80, 60), (45, 131), (20, 24), (7, 5), (1, 1), (4096, 2):
        picture = Image.fromarray(images[1, 0, :9, :3].reshape(3, 3, 3)).resize(
            size, Image.Resampling.BICUBIC
        )
        colour = np.asarray(picture)[None]
        if min(size) > 10:
            assert np.abs(fitted(colour, shape, fit) - resize(picture, shape, fit).astype(int)).mean() < 3
        words = to_rgb565(colour)
        assert np.abs(from_rgb565(words) - colour).max() < 8
        frames = colour[..., :1], words, words.astype(">u2"), colour
        seen = colour[..., [0, 0, 0]], from_rgb565(words), from_rgb565(words), colour
        for kind, (frame, rgb) in enumerate(zip(frames, seen, strict=True)):
            scores = run_on([caller, *map(str, (*size, kind, frame.nbytes))], frame)[1]
            assert np.array_equal(scores, program.scores(fitted(rgb, shape, fit)))
    for wrong in "0 5 0 1", "5 4097 0 1", "1 1 4 1":
        assert run_on([caller, *wrong.split()], np.zeros(1, np.uint8))[0] == -1


def test_names_stay_text_and_the_self_test_is_optional_and_can_fail():
    weights, images = network("conv2x3,relu", (1, 5, 5))
    names = 'say "hi"', "back\\slash??/", "*/ {x} %s", "élan\n", "5"
    weights = replace(weights, metadata=ModelMetadata((1, 5, 5), names))
    assert_c_equals_the_reference(program := quantise(weights, images), weights, images)
    source = Path("net.c").read_text()
    assert not re.search(r"\b(float|double|malloc)\b", source)
    included = re.findall(r"#include <(.*)>", source + Path("net_api.h").read_text())
    assert included == ["string.h", "arm_acle.h", "stdint.h"]
    Path("net.c").write_text(source.replace("wide < 0 ? 0 :", "wide < 0 ? 9 :"))
    assert subprocess.run([compiled("net", optimisation="-O0")], input=b"").returncode == 1

    write_files(to_c(program, weights, Path("2 odd-name.c"), images[0]))
    subprocess.run(["gcc", "-std=c99", *WARNINGS, "-c", "2 odd-name.c", "-o", "odd.o"], check=True)
    symbols = subprocess.check_output(["nm", "--defined-only", "-g", "odd.o"], text=True).split()[2::3]
    assert symbols == [
        "net_2_odd_name_class_names",
        "net_2_odd_name_classify",
        "net_2_odd_name_classify_frame",
    ]


@pytest.fixture
def rounded(monkeypatch):
    """The images that the command has calibrated on, and the program that it has made."""
    seen = SimpleNamespace()

    def watched(weights, images):
        seen.images, seen.program = images, quantise(weights, images)
        return seen.program

    monkeypatch.setattr(exporting, "quantise", watched)
    return seen


def as_set(images):
    return {image.tobytes() for image in images}


def test_the_command_prints_the_error_of_the_c_on_every_test_image(cli, rounded):
    error = cli(*PLAIN, *DIGITS, "--save_data", "--json").json["test_error"]
    outcome, (images, labels) = cli("export", "out/digits.c", TINY), tiny("t10k")
    for name in ("digits.c", "digits_api.h"):
        Path("out", name).rename(name)
    answers, scores, _ = run_on(compiled("digits"), images)
    assert np.array_equal(scores, rounded.program.scores(images[:, None]))
    in_c = np.mean(answers != labels)
    floats, integers, sizes = outcome.out.splitlines()
    assert floats.startswith(f"In float32: {error:.2%}") and integers.startswith(f"In integers: {in_c:.2%}")
    assert abs(in_c - error) < 0.01 and error < 0.3 and "warning" not in outcome.err
    assert sizes.removeprefix("Size") == cli("info", DIGITS[0]).out.rstrip().split("Exported as C")[1]
    assert f"{cli('info', '--json').json['c_export']['ram_bytes']:,} bytes of RAM" in sizes
    assert len(rounded.images) == 500 and as_set(rounded.images) <= as_set(tiny()[0])


@pytest.mark.parametrize("model", ["lenet", "whiten2,gelu,conv6x3s2same,bn,tanh,avgpool2,res8s2,gap"])
def test_trained_networks_match_on_every_test_image(cli, rounded, model):
    cli(*PLAIN, f"--model={model}", "--preset=fast", "--epochs=1", "--save_data")
    cli("export", "net.c", TINY)
    images = with_extremes(tiny("t10k")[0][:, None])
    assert np.array_equal(run_on(compiled("net"), images)[1], rounded.program.scores(images))


def test_held_out_images_are_not_calibrated_on(cli, rounded):
    np.savez("set.npz", x=tiny()[0][:200], y=tiny()[1][:200])
    flags = "--train_images=set.npz", "--backend=reference"
    held_out = cli(*flags, *DIGITS, "--checkpoint=run", "--json").json["test_images"]
    assert f"used {held_out} images" in cli("export", "net.c", "--checkpoint=run").out
    assert len(as_set(rounded.images)) == 200 - held_out
    test = f"--test_images={ROOT / 'data' / 'tiny'}"
    assert re.search(r"used (199|200) images", cli("export", "net.c", "--checkpoint=run", test).out)
    assert len(as_set(rounded.images)) == 200 - held_out


def test_costly_rounding_gets_a_warning(cli):
    cli(*PLAIN, *DIGITS, "--save_data")
    Path("model.seen").unlink()  # or it would know that these are not its training images
    write_idx("dim", "train", tiny()[0] // 64, tiny()[1])
    write_idx("dim", "t10k", *tiny("t10k"))
    assert "warning: rounding to 8 bits raises the error" in cli("export", "net.c", "--data_dir=dim").err


def test_refusals_write_nothing(cli):
    write_idx("own", "train", 255 - tiny()[0], tiny()[1])
    cli("--data_dir=own", *DIGITS, "--backend=reference", "--classify=0", "--save_data")
    cli(*PLAIN, "--model=lstm2", "--iterations=0", "--classify=0", "--checkpoint=run")
    Path("mine_api.h").write_text("/* mine */")
    before = files_in(".")
    assert cli("export", "net.c", "--checkpoint=run", status=1).refused(
        "lstm1 (lstm2)", "--preset=photos_small"
    )
    assert cli("info", "--checkpoint=run", "--json").json["c_export"] is None
    assert cli("export", "net.c", "--test_images=nowhere", status=3).refused("nowhere")
    assert cli("export", "net.c", TINY, status=1).refused("not trained on")
    assert cli("export", "mine.c", "--data_dir=own", status=1).refused(
        "mine_api.h was not written by lenet-train"
    )
    assert cli("export", 'a"b.c', TINY, status=1).refused("#include")
    Path("net_api.h").mkdir()
    test = f"--test_images={ROOT / 'data' / 'tiny'}"
    assert cli("export", "net.c", "--data_dir=own", test, status=2).refused("net_api.h: it is a folder")
    assert files_in(".") == before
