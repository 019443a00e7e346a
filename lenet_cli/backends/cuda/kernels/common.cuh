// Shared by all kernels. sources.py puts it first, and defines THREADS, GROUP and GRID.
//
// Activations are contiguous (batch, channels, area). A null pointer switches its feature off. Every sum
// has a fixed order, so results repeat bit for bit. *cursor is the step's row in the chunk.

// Registers are limited so that two blocks can share a multiprocessor: one computes while the other waits.
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 2)

__device__ unsigned thread_index() { return blockIdx.x * THREADS + threadIdx.x; }

// Unlike fmaxf, this keeps a NaN, so that divergence reaches the loss.
__device__ float rectify(float x) { return x < 0 ? 0 : x; }

// A block is a square of GROUP by GROUP threads, and a group is a column of it: the threads with the same
// threadIdx.x % GROUP. Every thread of the block must call these reductions, and each gets the result.

__device__ float group_sum(float value) {
    __shared__ float values[THREADS];
    values[threadIdx.x] = value;
    __syncthreads();
    float sum = 0;
    for (unsigned member = 0; member < GROUP; member++) sum += values[member * GROUP + threadIdx.x % GROUP];
    __syncthreads();  // the next call overwrites them
    return sum;
}

enum Reduction { SUM, MAXIMUM };

__device__ float combine(Reduction reduction, float a, float b) {
    return reduction == SUM ? a + b : fmaxf(a, b);
}

__device__ float reduce_block(Reduction reduction, float value) {
    __shared__ float values[THREADS];
    __shared__ float of_group[GROUP];
    values[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x < GROUP) {
        for (unsigned member = 1; member < GROUP; member++)
            value = combine(reduction, value, values[member * GROUP + threadIdx.x]);
        of_group[threadIdx.x] = value;
    }
    __syncthreads();
    float result = of_group[0];
    for (unsigned group = 1; group < GROUP; group++) result = combine(reduction, result, of_group[group]);
    return result;
}

__device__ float block_sum(float value) { return reduce_block(SUM, value); }

// A few dozen channels would leave most of a card idle, so a sum over a channel is cut into at most THREADS
// parts of `span` values, with a block for each. A block has its channel's values from first to last.
struct Part {
    unsigned channel, index, parts, first, last, channels, area;
};

__device__ Part part_of(unsigned block, unsigned batch, unsigned channels, unsigned area, unsigned span) {
    unsigned count = batch * area, parts = (count + span - 1) / span;
    unsigned index = block % parts, first = index * span;
    return {block / parts, index, parts, first, min(first + span, count), channels, area};
}

// How often a loop runs. Only a loop that counts its turns is unrolled so that its loads overlap.
__device__ int turns(unsigned first, unsigned end, unsigned stride) {
    return first < end ? (end - first + stride - 1) / stride : 0;
}

__device__ int own_turns(const Part& part) { return turns(part.first + threadIdx.x, part.last, THREADS); }

// Where this thread's value of a turn lies.
__device__ unsigned own_index(const Part& part, int turn) {
    unsigned n = part.first + threadIdx.x + turn * THREADS;
    return (n / part.area * part.channels + part.channel) * part.area + n % part.area;
}

// A loop over the indices of this thread's values in a part.
#define FOR_EACH_IN(part, i)                                               \
    _Pragma("unroll 4") for (int turn = 0; turn < own_turns(part); turn++) \
        if (unsigned i = own_index(part, turn); true)
