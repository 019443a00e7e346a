// Depthwise convolution. x is (batch, channels, height, width), and y is (batch, channels, rows, columns).
// A place in the padding wraps round as unsigned, and so fails the same test as one past the end.

#define WALK unsigned batch, unsigned channels, unsigned height, unsigned width, unsigned rows, \
             unsigned columns, unsigned size, unsigned stride, unsigned padding

// A thread for each output.
KERNEL depthwise(const float* x, const float* weights, const float* bias, WALK, float* y) {
    unsigned i = thread_index(), plane = i / (rows * columns), channel = plane % channels;
    if (plane >= batch * channels) return;
    float sum = 0;
    for (unsigned tap = 0; tap < size * size; tap++) {
        unsigned row = i / columns % rows * stride + tap / size - padding;
        unsigned column = i % columns * stride + tap % size - padding;
        if (row < height && column < width)
            sum += x[(plane * height + row) * width + column] * weights[channel * size * size + tap];
    }
    y[i] = bias ? sum + bias[channel] : sum;
}

// A thread for each input.
KERNEL depthwise_backward(const float* dy, const float* weights, WALK, float* dx) {
    unsigned i = thread_index(), plane = i / (height * width), channel = plane % channels;
    if (plane >= batch * channels) return;
    float sum = 0;
    for (unsigned tap = 0; tap < size * size; tap++) {
        unsigned down = i / width % height + padding - tap / size, right = i % width + padding - tap % size;
        if (down % stride == 0 && right % stride == 0 && down / stride < rows && right / stride < columns)
            sum += dy[(plane * rows + down / stride) * columns + right / stride] *
                   weights[channel * size * size + tap];
    }
    dx[i] = sum;
}

// A block for each weight.
KERNEL depthwise_backward_taps(const float* x, const float* dy, WALK, float* d_weights) {
    unsigned channel = blockIdx.x / (size * size), tap = blockIdx.x % (size * size), area = rows * columns;
    float sum = 0;
    for (unsigned n = threadIdx.x; n < batch * area; n += THREADS) {
        unsigned plane = n / area * channels + channel;
        unsigned row = n % area / columns * stride + tap / size - padding;
        unsigned column = n % columns * stride + tap % size - padding;
        if (row < height && column < width)
            sum += x[(plane * height + row) * width + column] * dy[plane * area + n % area];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) d_weights[blockIdx.x] = sum;
}
