// Shared by all kernels; device.py puts it first and defines THREADS and GRID.
//
// Activations are contiguous (batch, channels, area). A null pointer switches its feature off. Every sum
// has a fixed order, so results repeat bit for bit. *cursor is the step's row in the chunk.

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

__device__ unsigned thread_index() { return blockIdx.x * THREADS + threadIdx.x; }

// Unlike fmaxf, this keeps a NaN, so that divergence reaches the loss.
__device__ float rectify(float x) { return x < 0 ? 0 : x; }

// For kernels with a block for each channel: where the channel's nth value lies.
__device__ unsigned channel_place(unsigned n, unsigned channels, unsigned area) {
    return (n / area * channels + blockIdx.x) * area + n % area;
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
