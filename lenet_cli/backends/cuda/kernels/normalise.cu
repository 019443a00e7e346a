// Batch normalisation, as in model/layers/batchnorm.py, with an optional ReLU. A block for each channel.
// saved is (channels, 2): the batch's mean and inverse deviation. Without it, the running statistics serve.

KERNEL normalise(const float* x, const float* scale, const float* bias, unsigned batch, unsigned channels,
                 unsigned area, float epsilon, float momentum, unsigned relu, float* running_mean,
                 float* running_variance, float* saved, float* y) {
    unsigned channel = blockIdx.x, count = batch * area;
    float mean, variance;
    if (saved) {
        float sum = 0, squares = 0;
        for (unsigned n = threadIdx.x; n < count; n += THREADS) sum += x[channel_place(n, channels, area)];
        mean = block_sum(sum) / count;
        for (unsigned n = threadIdx.x; n < count; n += THREADS) {
            float offset = x[channel_place(n, channels, area)] - mean;
            squares += offset * offset;
        }
        variance = block_sum(squares) / count;
    } else {
        mean = running_mean[channel];
        variance = running_variance[channel];
    }
    float inverse_deviation = 1 / sqrtf(variance + epsilon);
    if (saved && threadIdx.x == 0) {
        saved[2 * channel] = mean;
        saved[2 * channel + 1] = inverse_deviation;
        float unbiased = variance * count / max(count - 1, 1u);
        running_mean[channel] += momentum * (mean - running_mean[channel]);
        running_variance[channel] += momentum * (unbiased - running_variance[channel]);
    }
    for (unsigned n = threadIdx.x; n < count; n += THREADS) {
        unsigned i = channel_place(n, channels, area);
        float value = (x[i] - mean) * inverse_deviation * scale[channel] + bias[channel];
        y[i] = relu ? rectify(value) : value;
    }
}

// With the ReLU's output y, it first clears dy where the unit was off.
KERNEL normalise_backward(const float* x, const float* y, float* dy, const float* scale, const float* saved,
                          unsigned batch, unsigned channels, unsigned area, float* d_scale, float* d_bias,
                          float* dx) {
    unsigned channel = blockIdx.x, count = batch * area;
    float mean = saved[2 * channel], inverse_deviation = saved[2 * channel + 1];
    float scale_sum = 0, bias_sum = 0;
    for (unsigned n = threadIdx.x; n < count; n += THREADS) {
        unsigned i = channel_place(n, channels, area);
        if (y && y[i] <= 0) dy[i] = 0;
        scale_sum += dy[i] * (x[i] - mean) * inverse_deviation;
        bias_sum += dy[i];
    }
    scale_sum = block_sum(scale_sum);
    bias_sum = block_sum(bias_sum);
    if (threadIdx.x == 0) {
        d_scale[channel] = scale_sum;
        d_bias[channel] = bias_sum;
    }
    if (!dx) return;
    for (unsigned n = threadIdx.x; n < count; n += THREADS) {
        unsigned i = channel_place(n, channels, area);
        float normal = (x[i] - mean) * inverse_deviation;
        dx[i] = (dy[i] - (bias_sum + normal * scale_sum) / count) * scale[channel] * inverse_deviation;
    }
}
