// The bias and ReLU that follow a convolution or a product.

// A thread for each value. y may be x.
KERNEL activate(const float* x, const float* bias, unsigned relu, unsigned batch, unsigned channels,
                unsigned area, float* y) {
    unsigned i = thread_index();
    if (i >= batch * channels * area) return;
    float value = bias ? x[i] + bias[i / area % channels] : x[i];
    y[i] = relu ? rectify(value) : value;
}

// A block for each part of a channel; partial is (channels, parts). With the ReLU's output y, it first clears
// dy where the unit was off.
KERNEL activate_backward(const float* y, unsigned batch, unsigned channels, unsigned area, unsigned span,
                         float* dy, float* partial) {
    Part part = own_part(batch, channels, area, span);
    float sum = 0;
    for (unsigned n = part.first + threadIdx.x; n < part.last; n += THREADS) {
        unsigned i = place_in(part, n);
        if (y && y[i] <= 0) dy[i] = 0;
        else sum += dy[i];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) partial[blockIdx.x] = sum;
}

// A block for each channel.
KERNEL add_parts(const float* partial, unsigned parts, float* d_bias) {
    float sum = block_sum(threadIdx.x < parts ? partial[blockIdx.x * parts + threadIdx.x] : 0);
    if (threadIdx.x == 0) d_bias[blockIdx.x] = sum;
}

// A thread for each value.
KERNEL relu_backward(const float* y, const float* dy, unsigned count, float* dx) {
    unsigned i = thread_index();
    if (i < count) dx[i] = y[i] > 0 ? dy[i] : 0;
}
