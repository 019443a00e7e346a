import re
import subprocess
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.numpy

from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.exports.c_header import to_header
from lenet_cli.exports.onnx_graph import to_onnx
from lenet_cli.model.layers import LAYERS
from lenet_cli.model.metadata import ModelMetadata
from tests.support.commands import PLAIN, TINY
from tests.support.conformance import CASES, Case, inputs

# A port of conv, pool and dense that follows only what the header says, and checks itself against it.
PROGRAM = """
#include <math.h>
#include <stdio.h>
#include "net.h"
#ifdef INT8
#define WEIGHT(layer, row, i) (net_##layer##_weight[i] * net_##layer##_scale[row])
#else
#define WEIGHT(layer, row, i) net_##layer##_weight[i]
#endif
int main(void) {
    enum { K = NET_CONV1_SIZE, N = NET_POOL1_CHANNELS * NET_POOL1_HEIGHT * NET_POOL1_WIDTH };
    float pooled[N], worst = 0;
    for (int i = 0; i < N; i++) {
        int f = i / (NET_POOL1_HEIGHT * NET_POOL1_WIDTH);
        pooled[i] = -INFINITY;
        for (int place = 0; place < 4; place++) {
            int y = i / NET_POOL1_WIDTH % NET_POOL1_HEIGHT * 2 + place / 2;
            int x = i % NET_POOL1_WIDTH * 2 + place % 2;
            float sum = net_conv1_bias[f];
            for (int t = 0; t < K * K; t++)
                sum += WEIGHT(conv1, f, f * K * K + t)
                    * net_test_image[(y + t / K) * NET_INPUT_WIDTH + x + t % K] / 255;
            pooled[i] = fmaxf(pooled[i], sum);
        }
        worst = fmaxf(worst, fabsf(pooled[i] - net_pool1_expected[i]));
    }
    for (int unit = 0; unit < NET_CLASSES; unit++) {
        float sum = net_ip1_bias[unit];
        for (int i = 0; i < N; i++) sum += WEIGHT(ip1, unit, unit * N + i) * pooled[i];
        worst = fmaxf(worst, fabsf(sum - net_ip1_expected[unit]));
    }
    printf("%g %d %s", worst, NET_TEST_LABEL, net_class_names[0]);
    return 0;
}
"""


def run_c(source, *flags):
    Path("main.c").write_text(source)
    subprocess.run(["cc", "-std=c99", "-pedantic", "-Wall", "-Werror", *flags, "main.c", "-lm"], check=True)
    return subprocess.run(["./a.out"], capture_output=True, text=True, check=True).stdout


every_onnx_case = pytest.mark.parametrize(
    "case",
    [
        *CASES.values(),
        Case("dense6,conv3x1,pool1,lstm2", (1, 3, 3)),
        Case("dense3,relu,res3,gap", (1, 3, 3)),
        Case("dense19,bn,gelu_exact,dropout0.5,ln", (1, 3, 3)),
    ],
    ids=lambda case: case.layers,
)


def test_the_cases_have_every_kind_of_layer():
    kinds = {type(layer) for case in CASES.values() for layer in case.model.layers}
    assert kinds >= {kind for kind in LAYERS if kind.__module__.startswith("lenet_cli")}


@every_onnx_case
def test_opencv_agrees(case):
    weights, images, _, _ = inputs(case)
    exported = np.frombuffer(to_onnx(weights), np.uint8)
    has_lstm = "lstm" in case.layers  # for which OpenCV 4 takes only one image at a time
    for batch in [images[:1]] if has_lstm else [images[:1], images]:
        network = cv2.dnn.readNetFromONNX(exported)
        network.setInput(batch.astype(np.float32) / 255)
        np.testing.assert_allclose(network.forward(), Scorer(weights).probabilities(batch), atol=1e-4, rtol=0)


@every_onnx_case
def test_onnx_runtime_agrees(case):
    weights, images, _, _ = inputs(case)
    exported = to_onnx(weights)
    onnx.checker.check_model(exported, full_check=True)
    runtime = onnxruntime.InferenceSession(exported, providers=["CPUExecutionProvider"])
    for batch in (images, images[:1]):
        (found,) = runtime.run(["probabilities"], {"images": batch.astype(np.float32) / 255})
        np.testing.assert_allclose(found, Scorer(weights).probabilities(batch), atol=1e-5, rtol=0)


@pytest.mark.parametrize("int8", [False, True])
def test_a_c_port_matches_the_header(cli, int8):
    cli(*PLAIN, "--model=conv3x5,pool2", "--preset=fast", "--epochs=5", "--save_data")
    outcome = cli("export", "net.h", TINY, f"--int8={int8}")
    worst, label, name = run_c(PROGRAM, *["-DINT8"] * int8).split()
    assert float(worst) < 1e-4 and name == "0" and int(label) in range(10)
    errors = [float(each) for each in re.findall(r"([\d.]+)% error", outcome.out)]
    assert len(errors) == 2 * int8 and (not int8 or abs(errors[0] - errors[1]) < 2)


def test_any_names_and_layers_make_valid_c():
    weights, images, _, _ = inputs(Case("conv2x3same,bn,dropout0.5,bilstm2", (3, 4, 4), classes=2))
    name = '"); */ ??/ é\n1'
    Path("x.h").write_bytes(
        to_header(
            replace(weights, metadata=ModelMetadata(class_names=(name, ""))),
            "2 my-net",
            images[0],
            0,
            int8=True,
        )
    )
    source = '#include <stdio.h>\n#include "x.h"\n'
    source += 'int main(void) { return !printf("%s", net_2_my_net_class_names[0]); }'
    assert run_c(source) == name


def test_safetensors_has_pytorchs_names(cli):
    cli(*PLAIN, "--model=conv2x3,bn,bilstm3", "--iterations=1", "--save_data")
    cli("export", "net.safetensors")
    tensors = safetensors.numpy.load_file("net.safetensors")
    assert np.array_equal(tensors["conv1.weight"].ravel(), np.fromfile("conv1.bin", "<f4"))
    assert np.array_equal(tensors["bn1.running_var"], np.fromfile("bn1.variance.bin", "<f4"))
    assert np.array_equal(
        tensors["lstm1.weight_hh_l0_reverse"], np.fromfile("lstm1.bin", "<f4").reshape(2, 12, 55)[1, :, 52:]
    )


def test_export_refusals(cli):
    cli(*PLAIN, "--iterations=0", "--classify=0", "--checkpoint=run.safetensors")
    assert cli("export", "run.safetensors", "--checkpoint=run.safetensors", status=1).refused("to read")
    assert cli("export", "net.pt", "--checkpoint=run.safetensors", status=1).refused(
        ".onnx, .safetensors, .h, .c, .html"
    )
    assert cli("export", "net.onnx", "--int8", "--checkpoint=run.safetensors", status=1).refused("--int8")
    assert cli("export", "net.onnx", status=1).refused("conv1.bin", "--save_data")
    assert cli("export", status=1).refused("OUT")
