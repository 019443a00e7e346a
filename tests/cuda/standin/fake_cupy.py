"""The few CuPy names that the tuned ops use. test_bindings.py compares each with the real one."""

import ctypes
import itertools
from types import SimpleNamespace

import numpy as np

from tests.cuda.standin import host_kernels, machine
from tests.cuda.standin.machine import CUDARuntimeError, Pointer, enqueue, host_call, require

_stream_addresses = itertools.count(0x7F00_0000_0000, 64)  # past 32 bits, so that a truncated one shows


class ndarray:
    """Device memory: it has views and copies, but no arithmetic, and NumPy cannot read it."""

    def __init__(self, values, allocation):
        self._values, self._allocation = values, allocation

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    size = property(lambda self: self._values.size)
    nbytes = property(lambda self: self._values.nbytes)

    @property
    def data(self):
        require(self._values.flags.c_contiguous, "an address is taken of an array with gaps")
        return SimpleNamespace(ptr=self._values.ctypes.data)

    def __len__(self):
        return len(self._values)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getitem__(self, index):
        return self._view(self._values[index])

    def reshape(self, *shape):
        return self._view(self._values.reshape(*shape))

    def set(self, arr):
        host_call("copy")
        require(self._values.flags.c_contiguous, "Cannot set to non-contiguous array")
        require((arr.shape, arr.dtype) == (self.shape, self.dtype), "set() needs the same shape and type")
        self._allocation.use_on(machine.state.stream)
        machine.state.stream._copies.append((arr, arr.tobytes()))
        self._values[...] = arr

    def get(self, *, out=None):
        host_call("copy")
        self._allocation.use_on(machine.state.stream)
        if out is None:
            return self._values.copy()
        require((out.shape, out.dtype) == (self.shape, self.dtype), "get() needs the same shape and type")
        out[...] = self._values
        return out

    def _view(self, values):
        is_view = not values.size or np.may_share_memory(values, self._values)
        require(is_view, "this would copy on a card, so later writes would be lost")
        return ndarray(values, self._allocation)


def empty(shape, dtype=float):
    allocation = machine.Allocation(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return ndarray(allocation.bytes.view(dtype).reshape(shape), allocation)


def zeros(shape, dtype=float):
    array = empty(shape, dtype)
    array._values[...] = 0
    return array


class Device:
    def __init__(self, device=None):
        self._id = device

    def use(self):
        machine.state.device = self._id


class Graph:
    def __init__(self, recording):
        self._recording = recording

    def launch(self, stream=None):
        host_call("graph")
        for run in self._recording:
            run(stream or machine.state.stream)


class Stream:
    def __init__(self, *, non_blocking=False):
        self.ptr, self.device_id = next(_stream_addresses), machine.state.device
        self._previous, self._copies, self._recording = [], [], None
        self._forked_from, self._deferred = None, []
        machine.state.handles[self.ptr] = self

    def __enter__(self):
        require(self.device_id == machine.state.device, "a stream is entered while another GPU is current")
        self._previous.append(machine.state.stream)
        machine.state.stream = self

    def __exit__(self, *_):
        machine.state.stream = self._previous.pop()
        require(not self._copies, "a copy from the host is left unfinished, so its source is not safe")

    def synchronize(self):
        host_call("wait")
        require(all(array.tobytes() == sent for array, sent in self._copies), "a copy's source changed")
        self._copies.clear()

    def record(self):
        return SimpleNamespace(stream=self)

    def wait_event(self, event):
        """Waiting for a branch joins it, and waiting for any other stream forks from that."""
        other = event.stream
        if other._forked_from is not self:
            self._forked_from = other
            return machine.state.branches.add(self)
        deferred, other._deferred, other._forked_from = other._deferred, [], None
        machine.state.branches.remove(other)
        for run, _ in deferred:
            machine.submit(self, run)

    def begin_capture(self):
        require(not machine.state.capturing, "a capture is already under way")
        machine.state.capturing, self._recording = self, []

    def end_capture(self):
        require(machine.state.capturing is self, "this stream is not capturing")
        machine.state.capturing = None
        unjoined = machine.state.branches
        machine.state.branches = set()
        for branch in unjoined:
            branch._forked_from, branch._deferred = None, []
        if self._recording is None:
            raise CUDARuntimeError("cudaErrorStreamCaptureInvalidated")
        if unjoined:
            raise CUDARuntimeError("cudaErrorStreamCaptureUnjoined")
        return Graph(self._recording)


class RawKernel:
    def __init__(self, library, name):
        self._name, self._launch = name, getattr(library, f"launch_{name}")
        self._types = ctypes.c_char_p.in_dll(library, f"types_{name}").value.decode()

    def __call__(self, grid, block, args):
        name, ((blocks,), (threads,)) = self._name, (grid, block)
        require(blocks > 0 and 0 < threads <= 1024, f"{name} has an impossible launch shape")
        require(len(args) == len(self._types), f"{name} takes {len(self._types)} arguments")
        pointers, values = [], []
        for place, (value, code) in enumerate(zip(args, self._types, strict=True)):
            # The compiler's codes are NumPy's, with x, y, z and w for pointers to them; capitals are const.
            pointee = {"x": "f", "y": "i", "z": "I", "w": "B"}.get(code.lower())
            if isinstance(value, ndarray):
                fits, value = value.dtype.char == pointee, np.uintp(value.data.ptr)
                pointers.append(Pointer(int(value), may_write=code.islower()))
            elif pointee:
                fits = isinstance(value, np.uintp) and value == 0
            else:
                fits = isinstance(value, np.generic) and value.dtype.char == code
            require(fits, f"argument {place} of {name} has the wrong type: {args[place]!r}")
            values.append(np.array(value))

        def run():
            machine.state.blocks[name] = max(blocks, machine.state.blocks.get(name, 0))
            addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            backwards = machine.state.launched.count(name) % 2
            agreed = self._launch(blocks, threads, backwards, addresses)
            require(agreed, f"the threads of {name} do not all reach the same barriers")

        enqueue(machine.state.stream, name, pointers, run)


class RawModule:
    def __init__(self, *, code=None):
        self._code = code

    def compile(self):
        host_kernels.build(self._code)

    def get_function(self, name):
        return RawKernel(host_kernels.build(self._code), name)


def _device_count():
    if not machine.state.gpus:
        raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return machine.state.gpus


def _pinned(size):
    host_call("allocation")
    return bytearray([machine.POISON]) * size


cupy = SimpleNamespace(
    __version__="stand-in",
    empty=empty,
    zeros=zeros,
    ndarray=ndarray,
    RawKernel=RawKernel,
    RawModule=RawModule,
    get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
    cuda=SimpleNamespace(
        Device=Device,
        Graph=Graph,
        Stream=Stream,
        alloc_pinned_memory=_pinned,
        nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
        nvtx=SimpleNamespace(
            RangePush=lambda message: machine.state.ranges.append(message),
            RangePop=lambda: machine.state.ranges.append(None),
        ),
        runtime=SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            driverGetVersion=lambda: machine.state.driver,
            runtimeGetVersion=lambda: 13000,
            getDeviceCount=_device_count,
            getDeviceProperties=lambda device: {
                "name": b"Stand-in",
                "major": machine.state.capability // 10,
                "minor": machine.state.capability % 10,
            },
            memGetInfo=lambda: (machine.state.free_bytes, machine.state.total_bytes),
        ),
        memory=SimpleNamespace(OutOfMemoryError=machine.OutOfMemoryError),
    ),
)
