"""The default run as a PyTorch script: read MNIST, take 1,000 steps of SGD, classify the test set."""

import gzip
import sys
from pathlib import Path

import torch
from torch import nn


def read(name, header):
    data = bytearray(gzip.decompress(Path(sys.argv[1], f"{name}-ubyte.gz").read_bytes()))
    return torch.frombuffer(data, dtype=torch.uint8, offset=header)


def batch(images, start, size):
    return (images[start : start + size] / 255).contiguous(memory_format=torch.channels_last)


images, test_images = (read(f"{part}-images-idx3", 16).view(-1, 1, 28, 28) for part in ("train", "t10k"))
labels, test_labels = (read(f"{part}-labels-idx1", 8).long() for part in ("train", "t10k"))
net = nn.Sequential(
    *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2)),
    *(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10)),
).to(memory_format=torch.channels_last)
optimizer = torch.optim.SGD(net.parameters(), 0.01, fused=True)
for step in range(1000):
    start = step % (len(images) // 64) * 64
    optimizer.param_groups[0]["lr"] = 0.01 * (1 + 0.0001 * step) ** -0.75
    optimizer.zero_grad()
    nn.functional.cross_entropy(net(batch(images, start, 64)), labels[start : start + 64]).backward()
    optimizer.step()
with torch.inference_mode():
    answers = torch.cat([net(batch(test_images, start, 100)).argmax(1) for start in range(0, 10000, 100)])
print(f"{(answers != test_labels).float().mean():.2%} error")
