// Depthwise convolution. sliding.cuh has the shapes.

constexpr unsigned TAPS = SIZE * SIZE;

// A thread for each output.
KERNEL depthwise(const float* __restrict__ x, const float* __restrict__ weights, const float* bias, SHAPES,
                 float* y) {
    unsigned i = thread_index(), plane = i / columns / rows, channel = plane % channels;
    if (plane >= batch * channels) return;
    unsigned top = i / columns % rows * STRIDE - padding, left = i % columns * STRIDE - padding;
    weights += channel * TAPS;
    float sum = 0;
    for (unsigned down = 0; down < SIZE; down++) {
#pragma unroll
        for (unsigned right = 0; right < SIZE; right++) {
            unsigned row = top + down, column = left + right;
            float value = (row < height) & (column < width) ? x[(plane * height + row) * width + column] : 0;
            sum += value * weights[down * SIZE + right];
        }
    }
    y[i] = bias ? sum + bias[channel] : sum;
}

// A thread for each input.
KERNEL depthwise_backward(const float* __restrict__ dy, const float* __restrict__ weights, SHAPES,
                          float* dx) {
    unsigned i = thread_index(), plane = i / width / height;
    if (plane >= batch * channels) return;
    weights += plane % channels * TAPS;
    auto term = [&](unsigned tap, unsigned output) {
        return dy[plane * rows * columns + output] * weights[tap];
    };
    unsigned row = i / width % height + padding, column = i % width + padding;
    dx[i] = sum_over_windows<SIZE, STRIDE>(row, column, rows, columns, term);
}

// A block for each row of taps and each part of a channel of dy. partial is (parts, channels, TAPS).
KERNEL depthwise_backward_taps(const float* __restrict__ x, const float* __restrict__ dy, SHAPES,
                               unsigned span, float* partial) {
    Part part = part_of(blockIdx.x / SIZE, batch, channels, rows * columns, span);
    unsigned down = blockIdx.x % SIZE;
    float sums[SIZE] = {};
    FOR_EACH_IN(part, i) {
        unsigned plane = i / part.area, output = i % part.area;
        unsigned row = output / columns * STRIDE + down - padding, left = output % columns * STRIDE - padding;
#pragma unroll
        for (unsigned right = 0; right < SIZE; right++) {
            unsigned column = left + right;
            float value = (row < height) & (column < width) ? x[(plane * height + row) * width + column] : 0;
            sums[right] += value * dy[i];
        }
    }
    partial += (part.index * channels + part.channel) * TAPS + down * SIZE;
#pragma unroll
    for (unsigned right = 0; right < SIZE; right++) {
        float sum = block_sum(sums[right]);
        if (threadIdx.x == 0) partial[right] = sum;
    }
}
