from dataclasses import dataclass, replace

import pytest

from lenet_cli import LenetError
from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.backends.cuda.backend import CudaBackend
from lenet_cli.backends.matching import match_ops
from lenet_cli.exports.onnx_graph import to_onnx
from lenet_cli.model.folding import fold_batch_norms
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.layers import Conv, Depthwise
from lenet_cli.model.model import Model


@dataclass(frozen=True)
class Dilated(Conv):
    dilation: int = 1


def with_first_node(model, **changes):
    return replace(model, nodes=(replace(model.nodes[0], **changes), *model.nodes[1:]))


@pytest.mark.parametrize("backend", [CpuBackend, CudaBackend])
def test_a_setting_that_an_op_does_not_know_is_declined(backend):
    model = Model.build("conv4x3", (1, 8, 8), 3)
    usual, unknown = (with_first_node(model, layer=Dilated(4, 3, dilation=each)) for each in (1, 2))
    assert (
        match_ops(usual, backend.patterns)[0].pattern and not match_ops(unknown, backend.patterns)[0].pattern
    )
    with pytest.raises(LenetError, match="conv1 has no ONNX form"):
        to_onnx(initialise(unknown, "he", 0))


def test_ops_fuse_only_across_an_edge_with_one_consumer():
    model = Model.build("conv4x3,relu,res4", (1, 8, 8), 3)
    assert [node.name for node in model.consumers(1)] == ["conv2", "add1"]
    assert len(match_ops(model, CpuBackend.patterns)[0].nodes) == 2
    forked = replace(
        model, nodes=tuple(replace(n, inputs=(6, 0)) if n.name == "add1" else n for n in model.nodes)
    )
    assert len(match_ops(forked, CpuBackend.patterns)[0].nodes) == 1


def test_the_blocks_build_resnet_18():
    blocks = "res64,res64,res128s2,res128,res256s2,res256,res512s2,res512"
    model = Model.build(text := f"conv64x7s2same,bn,relu,pool3s2same,{blocks},gap", (3, 224, 224), 1000)
    biases = sum(node.layer.filters for node in model.nodes if isinstance(node.layer, Conv))  # it has none
    assert (model.parameter_count - biases, model.layer_list) == (11_689_512, text)
    assert model.nodes[-2].input_shape == (512, 7, 7)


def test_the_blocks_build_mobilenet_v4():
    model = Model.build("mobilenetv4_small", (3, 224, 224), 1000)
    biases = sum(node.output_shape[0] for node in model.nodes if isinstance(node.layer, Conv | Depthwise))
    normalising = 2 * 3
    assert model.parameter_count - biases - normalising == 3_774_024  # as timm counts its own
    assert Model.build(model.layer_list, (3, 224, 224), 1000) == model


def test_scoring_a_bottleneck_takes_one_op_for_each_convolution():
    weights = initialise(Model.build("uib8e2k3k3", (8, 6, 6), 3), "he", 0)
    *ops, _ = match_ops(fold_batch_norms(weights).model, CpuBackend.patterns)
    names = [[node.name for node in op.nodes] for op in ops]
    assert names == [["dw1"], ["conv1", "relu1"], ["dw2", "relu2"], ["conv2", "add1"]]
