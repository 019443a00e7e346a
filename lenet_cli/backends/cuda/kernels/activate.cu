// The bias and ReLU that follow a convolution or a product.

// A thread for each value. y may be x.
KERNEL activate(const float* x, const float* bias, unsigned relu, unsigned batch, unsigned channels,
                unsigned area, float* y) {
    unsigned i = thread_index();
    if (i >= batch * channels * area) return;
    float value = bias ? x[i] + bias[i / area % channels] : x[i];
    y[i] = relu ? rectify(value) : value;
}

// A block for each channel. With the ReLU's output y, it first clears dy where the unit was off.
KERNEL activate_backward(const float* y, unsigned batch, unsigned channels, unsigned area, float* dy,
                         float* d_bias) {
    float sum = 0;
    for (unsigned n = threadIdx.x; n < batch * area; n += THREADS) {
        unsigned i = channel_place(n, channels, area);
        if (y && y[i] <= 0) dy[i] = 0;
        else sum += dy[i];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) d_bias[blockIdx.x] = sum;
}

// A thread for each value.
KERNEL relu_backward(const float* y, const float* dy, unsigned count, float* dx) {
    unsigned i = thread_index();
    if (i < count) dx[i] = y[i] > 0 ? dy[i] : 0;
}
