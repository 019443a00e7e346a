"""`make bench-cluster`: a step on two hosts with a link of 1 Gbit/s, beside one host. Each has one thread."""

from benchmarks.timing import alternate, compared
from tests.cluster.hosts import LAUNCHERS, bytes_per_step, require_hosts, train

SPLIT, SYNC = "--split_dense", "--sync_every=8"
JOBS = [("lenet", 64, 160), ("lenet", 256, 48), ("lenet", 1024, 24), ("best", 64, 64), ("best", 512, 16)]


def timed(mpi, *flags):
    return lambda: train(mpi, *flags)[0]["iteration_ms"] / 1e3


def splitting(mpi):
    ways = {"whole": [], "split": [SPLIT]}
    whole, split = (bytes_per_step(mpi, *flags) for flags in ways.values())
    print(f"{mpi}, LeNet at batch 64")
    print(f"  Bytes a step with {SPLIT}: {split:,.0f}, which is {split / whole:.1%} of {whole:,.0f}")
    seconds = alternate({name: timed(mpi, "--iterations=100", *flags) for name, flags in ways.items()}, 7)
    print(f"  Speed with it over without: {compared(seconds['whole'], seconds['split'])}")


def second_host(model, batch, steps):
    job = f"--model={model}", f"--batch_size={batch}", f"--iterations={steps}", "--init=fan_in"
    ways = {"no flag": [], SPLIT: [SPLIT], SYNC: [SYNC]}
    contenders = {name: timed("MPICH", *job, *flags) for name, flags in ways.items()}
    seconds = alternate({"one": timed(None, *job), **contenders}, 5)
    print(f"{model} at batch {batch}: speed of two hosts over one, under MPICH")
    for name in ways:
        print(f"  {name:16}{compared(seconds['one'], seconds[name])}", flush=True)


if __name__ == "__main__":
    require_hosts()
    for name in LAUNCHERS:
        splitting(name)
    for each in JOBS:
        second_host(*each)
