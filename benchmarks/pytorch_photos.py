"""--preset=photos as a PyTorch script: WEIGHTS DATA. It prints the error on DATA/val.

It has the same savings as we do: threads decode, batch norms are folded, and features are computed once.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch.nn import functional

MEANS, DEVIATIONS = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def resnet18(tensors):
    """A function from images between 0 and 1 to their 512 features."""

    def layer(conv, bn, stride=1):
        statistics = (tensors[f"{bn}.{name}"] for name in ("running_mean", "running_var"))
        weight, bias = torch.nn.utils.fuse_conv_bn_weights(
            tensors[f"{conv}.weight"], None, *statistics, 1e-5, tensors[f"{bn}.weight"], tensors[f"{bn}.bias"]
        )
        weight = weight.detach().contiguous(memory_format=torch.channels_last)
        return lambda x: functional.conv2d(x, weight, bias, stride, weight.shape[2] // 2)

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


def decode(path):
    picture = Image.open(path)
    picture.draft(None, (480, 480))
    return np.asarray(ImageOps.fit(picture.convert("RGB"), (224, 224), Image.Resampling.BILINEAR))


def read(folder, features):
    classes = sorted(folder.iterdir())
    paths, labels = zip(
        *((path, n) for n, each in enumerate(classes) for path in each.iterdir()), strict=True
    )
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        images = torch.from_numpy(np.stack(list(pool.map(decode, paths)))).permute(0, 3, 1, 2)
    return torch.cat([features(batch / 255) for batch in images.split(8)]), torch.tensor(labels)


if __name__ == "__main__":
    network = resnet18(load_file(sys.argv[1]))
    (x, y), (test_x, test_y) = (read(Path(sys.argv[2], part), network) for part in ("train", "val"))
    head = torch.nn.Linear(512, int(y.max()) + 1)
    optimizer = torch.optim.AdamW(head.parameters(), 0.01, fused=True)
    for _ in range(300):
        batch = torch.randperm(len(x))[:32]
        optimizer.zero_grad()
        functional.cross_entropy(head(x[batch]), y[batch]).backward()
        optimizer.step()
    print(f"{(head(test_x).argmax(1) != test_y).float().mean():.2%} error")
