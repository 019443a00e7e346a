"""The photo presets as a PyTorch script: WEIGHTS DATA SIDE. It prints the error on DATA/val.

It has the same savings as we do: threads decode, batch norms are folded, features are computed once and in
16 bits where the processor can, and the last layer is solved for.
"""

import functools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional

MEANS, DEVIATIONS = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def folded_conv(tensors, conv, bn, stride=1):
    """Return a convolution, plain or depthwise, with its batch norm folded into it."""
    statistics = (tensors[f"{bn}.{name}"] for name in ("running_mean", "running_var"))
    weight, bias = torch.nn.utils.fuse_conv_bn_weights(
        tensors[f"{conv}.weight"], None, *statistics, 1e-5, tensors[f"{bn}.weight"], tensors[f"{bn}.bias"]
    )
    weight = weight.detach().contiguous(memory_format=torch.channels_last)
    _, inputs, size, _ = weight.shape
    return lambda x: functional.conv2d(x, weight, bias, stride, size // 2, groups=x.shape[1] // inputs)


def resnet18(tensors):
    """A function from images between 0 and 1 to their 512 features."""
    layer = functools.partial(folded_conv, tensors)

    def block(name):
        stride = 2 if f"{name}.downsample.0.weight" in tensors else 1
        first, second = layer(f"{name}.conv1", f"{name}.bn1", stride), layer(f"{name}.conv2", f"{name}.bn2")
        shortcut = layer(f"{name}.downsample.0", f"{name}.downsample.1", 2) if stride == 2 else lambda x: x
        return lambda x: second(first(x).relu_()).add_(shortcut(x)).relu_()

    stem = layer("conv1", "bn1", 2)
    blocks = [block(f"layer{stage}.{index}") for stage in range(1, 5) for index in range(2)]

    @torch.no_grad()
    def features(images):
        x = ((images - MEANS) / DEVIATIONS).contiguous(memory_format=torch.channels_last)
        x = functional.max_pool2d(stem(x), 3, 2, 1).relu_()
        for each in blocks:
            x = each(x)
        return x.mean((2, 3))

    return features


def convnext_tiny(tensors):
    """The same, to 768 features. As in timm, a block's products are linear layers over the last axis."""

    def conv(x, name, **settings):
        y = functional.conv2d(x.permute(0, 3, 1, 2), *pair(name), **settings)
        return y.permute(0, 2, 3, 1)

    def pair(name):
        return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def norm(x, name):
        return functional.layer_norm(x, x.shape[-1:], *pair(name), 1e-6)

    @torch.no_grad()
    def features(images):
        x = ((images - MEANS) / DEVIATIONS).to(tensors["stem.0.bias"].dtype).permute(0, 2, 3, 1).contiguous()
        x = norm(conv(x, "stem.0", stride=4), "stem.1")
        for stage, depth in enumerate((3, 3, 9, 3)):
            if stage:
                x = conv(norm(x, f"stages.{stage}.downsample.0"), f"stages.{stage}.downsample.1", stride=2)
            for name in (f"stages.{stage}.blocks.{block}" for block in range(depth)):
                y = norm(conv(x, f"{name}.conv_dw", padding=3, groups=int(x.shape[3])), f"{name}.norm")
                y = functional.gelu(functional.linear(y, *pair(f"{name}.mlp.fc1")))
                x = torch.addcmul(x, functional.linear(y, *pair(f"{name}.mlp.fc2")), tensors[f"{name}.gamma"])
        return norm(x.mean((1, 2)), "head.norm")

    return features


def mobilenetv4_small(tensors):
    """The same, to 1,280 features. The tensors tell which depthwise convolutions a block has."""
    layer = functools.partial(folded_conv, tensors)

    def block(name, stride):
        def part(own, stride=1):
            return layer(f"{name}.{own}.conv", f"{name}.{own}.bn", stride)

        first = part("dw_start") if f"{name}.dw_start.conv.weight" in tensors else None
        second = part("dw_mid", stride) if f"{name}.dw_mid.conv.weight" in tensors else None
        widen, narrow = part("pw_exp"), part("pw_proj")

        def run(x):
            y = widen(first(x) if first else x).relu_()
            y = narrow(second(y).relu_() if second else y)
            return y.add_(x) if y.shape == x.shape else y

        return run

    def plain(name, stride=1):
        return layer(f"blocks.{name}.conv", f"blocks.{name}.bn1", stride)

    early = layer("conv_stem", "bn1", 2), plain("0.0", 2), plain("0.1"), plain("1.0", 2), plain("1.1")
    blocks = [block(f"blocks.{stage}.{index}", 1 if index else 2) for stage in (2, 3) for index in range(6)]
    last, head = plain("4.0"), layer("conv_head", "norm_head")

    @torch.no_grad()
    def features(images):
        x = ((images - MEANS) / DEVIATIONS).contiguous(memory_format=torch.channels_last)
        for each in early:
            x = each(x).relu_()
        for each in blocks:
            x = each(x)
        pooled = last(x).relu_().mean((2, 3), keepdim=True)
        return head(pooled).relu_().flatten(1)

    return features


def network_in(path, kind):
    tensors = {name: each for name, each in load_file(path).items() if not name.startswith("head.fc")}
    if "stem.0.weight" in tensors:
        return convnext_tiny({name: each.to(kind) for name, each in tensors.items()})
    network = resnet18 if "conv1.weight" in tensors else mobilenetv4_small
    return torch.autocast("cpu", enabled=kind == torch.bfloat16)(network(tensors))


def read(folder, features, side):
    def decode(path):
        picture = Image.open(path)
        picture.draft(None, (480, 480))
        return np.asarray(
            picture.convert("RGB").resize((side, side), Image.Resampling.BILINEAR, reducing_gap=3)
        )

    classes = sorted(folder.iterdir())
    paths, labels = zip(
        *((path, n) for n, each in enumerate(classes) for path in each.iterdir()), strict=True
    )
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        images = torch.from_numpy(np.stack(list(pool.map(decode, paths)))).permute(0, 3, 1, 2)
    return torch.cat([features(batch / 255) for batch in images.split(8)]).float(), torch.tensor(labels)


if __name__ == "__main__":
    network = network_in(
        sys.argv[1], torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32
    )
    (x, y), (test_x, test_y) = (
        read(Path(sys.argv[2], part), network, int(sys.argv[3])) for part in ("train", "val")
    )
    x, test_x = ((each - x.mean(0)) / (x.std(0) + 1e-3) for each in (x, test_x))
    targets, width = functional.one_hot(y).float(), x.shape[1]
    head = torch.linalg.solve(x.T @ x + width / 2 * torch.eye(width), x.T @ targets)
    print(f"{((test_x @ head + targets.mean(0)).argmax(1) != test_y).float().mean():.2%} error")
