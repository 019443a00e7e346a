// Shared by all kernels; device.py puts it first and defines THREADS and GRID.
//
// Activations are contiguous (batch, channels, area). A null pointer switches its feature off. Every sum
// has a fixed order, so results repeat bit for bit. *cursor is the step's row in the chunk.

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

__device__ unsigned thread_index() { return blockIdx.x * THREADS + threadIdx.x; }

// Unlike fmaxf, this keeps a NaN, so that divergence reaches the loss.
__device__ float rectify(float x) { return x < 0 ? 0 : x; }

// A few dozen channels would leave most of a card idle, so a sum over a channel is cut into at most THREADS
// parts of `span` values, with a block for each. This block has its channel's values from first to last.
struct Part {
    unsigned channel, parts, first, last, channels, area;
};

__device__ Part own_part(unsigned batch, unsigned channels, unsigned area, unsigned span) {
    unsigned count = batch * area, parts = (count + span - 1) / span, first = blockIdx.x % parts * span;
    return {blockIdx.x / parts, parts, first, min(first + span, count), channels, area};
}

// Where the channel's nth value lies.
__device__ unsigned place_in(const Part& part, unsigned n) {
    return (n / part.area * part.channels + part.channel) * part.area + n % part.area;
}

// partial is (channels, parts, 2).
__device__ void store_pair(float first, float second, float* partial) {
    if (threadIdx.x != 0) return;
    partial[2 * blockIdx.x] = first;
    partial[2 * blockIdx.x + 1] = second;
}

// Thread n gets what the channel's nth part has stored, or 0 if there is no such part.
__device__ float load_of_pair(const Part& part, const float* partial, unsigned which) {
    return threadIdx.x < part.parts ? partial[2 * (part.channel * part.parts + threadIdx.x) + which] : 0;
}

// Every thread of the block must call this, and each gets the total.
__device__ float block_sum(float value) {
    __shared__ float partial[THREADS];
    partial[threadIdx.x] = value;
    __syncthreads();
    for (unsigned gap = THREADS / 2; gap > 0; gap /= 2) {
        if (threadIdx.x < gap) partial[threadIdx.x] += partial[threadIdx.x + gap];
        __syncthreads();
    }
    float total = partial[0];
    __syncthreads();  // the next call overwrites it
    return total;
}
