"""The rules of a card: which memory is live, which stream may touch it, and what a capture allows."""

import itertools
import weakref
from dataclasses import dataclass, field

import numpy as np

POISON = 0xFF  # NaN as a float
GUARD = 4096  # bytes on each side of an allocation: more than a block of threads can overrun
_serials = itertools.count()


class Fault(AssertionError):
    """A misuse that a real card might let pass, with wrong results."""


class CUDARuntimeError(RuntimeError):
    __module__ = "cupy_backends.cuda.api.runtime"


class OutOfMemoryError(MemoryError):
    __module__ = "cupy.cuda.memory"


@dataclass
class State:
    gpus: int = 4
    driver: int = 13000
    total_bytes: int = 8 << 30
    capability: int = 90
    device: int = 0
    stream: object = None  # the current one; None is the null stream
    capturing: object = None  # a stream
    allocations: weakref.WeakSet = field(default_factory=weakref.WeakSet)
    branches: set = field(default_factory=set)  # streams that have been forked and not joined
    handles: dict = field(default_factory=dict)
    launched: list = field(default_factory=list)  # the name of all work that ran
    blocks: dict = field(default_factory=dict)  # of each kernel's largest launch
    host_calls: list = field(default_factory=list)  # copies, allocations, waits and graph launches
    ranges: list = field(default_factory=list)  # NVTX: a name for each push, None for each pop

    @property
    def free_bytes(self):
        return self.total_bytes - sum(len(each.bytes) for each in self.allocations)


state = State()


def require(condition, message):
    if not condition:
        raise Fault(message)


def host_call(name):
    """Something that no graph can hold."""
    state.host_calls.append(name)
    require(
        state.capturing or name != "copy" or not state.branches, "a copy is made while a branch still runs"
    )
    if state.capturing:
        state.capturing._recording = None
        raise CUDARuntimeError(f"cudaErrorStreamCaptureUnsupported: {name} while capturing")


class Allocation:
    def __init__(self, size):
        host_call("allocation")
        if size > state.free_bytes:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        require(state.stream, "an allocation on the null stream")
        self.stream, whole = state.stream, np.full(size + 3 * GUARD, POISON, np.uint8)
        start = GUARD + -whole.ctypes.data % GUARD
        # Each guard is a signalling NaN of its own, so that both arithmetic and copying change it.
        self._guard = np.full(GUARD // 4, 0x7FA0_0000 + next(_serials) % 2**20, np.uint32).view(np.uint8)
        self.bytes, self._zones = (
            whole[start:][:size],
            (whole[:start][-GUARD:], whole[start + size :][:GUARD]),
        )
        for zone in self._zones:
            zone[:] = self._guard
        self.start = whole.ctypes.data + start
        state.allocations.add(self)

    def is_whole(self):
        return all(np.array_equal(zone, self._guard) for zone in self._zones)

    def use_on(self, stream):
        require(stream is self.stream, "memory is used on another stream than its own, so nothing orders it")
        require(stream.device_id == state.device, "memory is used while another GPU is current")


class Pointer:
    """A device address as queued work holds it: it keeps nothing alive."""

    def __init__(self, address, may_write=True):
        owners = [each for each in state.allocations if 0 <= (address or 0) - each.start < len(each.bytes)]
        require(owners, f"{address} is no address in live device memory")
        self.owner, self.address = weakref.ref(owners[0]), address
        self.may_write = may_write

    def view(self, *shape, dtype=np.float32):
        owner, size = self.owner(), int(np.prod(shape)) * np.dtype(dtype).itemsize
        window = owner.bytes[self.address - owner.start :][:size]
        require(len(window) == size, "a call reaches past the end of an allocation")
        return window.view(dtype).reshape(shape)


def enqueue(stream, name, pointers, work):
    """Run `work` now, or record it if the stream is capturing."""

    def run(on):
        owners = [pointer.owner() for pointer in pointers]
        require(all(owners), f"{name} uses memory that has been freed")
        for owner in owners:
            owner.use_on(on)
        state.launched.append(name)
        with np.errstate(all="ignore"):
            work()
        require(all(owner.is_whole() for owner in owners), f"{name} wrote outside its arrays")

    require(
        not state.capturing or name in state.launched, f"{name} is first used in a capture, and cannot load"
    )
    for branch in state.branches - {stream}:
        for _, theirs in branch._deferred:
            require(not _conflict(pointers, theirs), f"{name} races with a branch that has not been joined")
    if stream and stream._forked_from:  # a branch runs as late as it may, so that a missing join shows
        return stream._deferred.append((run, pointers))
    require(
        stream is state.capturing or not state.capturing,
        f"{name} is on another stream, and so escapes the graph",
    )
    submit(stream, run)


def _conflict(ours, theirs):
    pairs = itertools.product(ours, theirs)
    return any(a.address == b.address and (a.may_write or b.may_write) for a, b in pairs)


def submit(stream, run):
    if not state.capturing:
        return run(stream)
    if stream._recording is None:
        raise CUDARuntimeError("cudaErrorStreamCaptureInvalidated")
    stream._recording.append(run)
