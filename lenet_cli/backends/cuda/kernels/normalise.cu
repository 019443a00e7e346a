// Batch normalisation, as in model/layers/batchnorm.py, with an optional ReLU. A block for each part of a
// channel. Each direction is two kernels: the first leaves two sums for each block in partial, and every
// block of the second finishes its channel's sums for itself.

// The part's mean, and its sum of squares about that mean, which loses no digits to a large offset.
KERNEL normalise_sums(const float* x, unsigned batch, unsigned channels, unsigned area, unsigned span,
                      float* partial) {
    Part part = own_part(batch, channels, area, span);
    float sum = 0, squares = 0;
    for (unsigned n = part.first + threadIdx.x; n < part.last; n += THREADS) sum += x[place_in(part, n)];
    float mean = block_sum(sum) / (part.last - part.first);
    for (unsigned n = part.first + threadIdx.x; n < part.last; n += THREADS) {
        float offset = x[place_in(part, n)] - mean;
        squares += offset * offset;
    }
    store_pair(mean, block_sum(squares), partial);
}

// saved is (channels, 2): the batch's mean and inverse deviation. Without it, the running statistics serve.
KERNEL normalise(const float* x, const float* scale, const float* bias, unsigned batch, unsigned channels,
                 unsigned area, unsigned span, const float* partial, float epsilon, float momentum,
                 unsigned relu, float* running_mean, float* running_variance, float* saved, float* y) {
    Part part = own_part(batch, channels, area, span);
    unsigned channel = part.channel, count = batch * area;
    float mean, variance;
    if (saved) {
        // Thread n stands for the channel's nth part.
        float size = threadIdx.x < part.parts ? min(span, count - threadIdx.x * span) : 0;
        float part_mean = load_of_pair(part, partial, 0);
        mean = block_sum(size * part_mean) / count;
        float between = size ? size * (part_mean - mean) * (part_mean - mean) : 0;
        variance = block_sum(load_of_pair(part, partial, 1) + between) / count;
    } else {
        mean = running_mean[channel];
        variance = running_variance[channel];
    }
    float inverse_deviation = 1 / sqrtf(variance + epsilon);
    if (saved && part.first == 0 && threadIdx.x == 0) {
        saved[2 * channel] = mean;
        saved[2 * channel + 1] = inverse_deviation;
        float unbiased = variance * count / max(count - 1, 1u);
        running_mean[channel] += momentum * (mean - running_mean[channel]);
        running_variance[channel] += momentum * (unbiased - running_variance[channel]);
    }
    for (unsigned n = part.first + threadIdx.x; n < part.last; n += THREADS) {
        unsigned i = place_in(part, n);
        float value = (x[i] - mean) * inverse_deviation * scale[channel] + bias[channel];
        y[i] = relu ? rectify(value) : value;
    }
}

// The part's share of the gradients of scale and bias. With the ReLU's output y, it first clears dy where
// the unit was off.
KERNEL normalise_backward_sums(const float* x, const float* y, float* dy, const float* saved, unsigned batch,
                               unsigned channels, unsigned area, unsigned span, float* partial) {
    Part part = own_part(batch, channels, area, span);
    float mean = saved[2 * part.channel], inverse_deviation = saved[2 * part.channel + 1];
    float scale_sum = 0, bias_sum = 0;
    for (unsigned n = part.first + threadIdx.x; n < part.last; n += THREADS) {
        unsigned i = place_in(part, n);
        if (y && y[i] <= 0) dy[i] = 0;
        scale_sum += dy[i] * (x[i] - mean) * inverse_deviation;
        bias_sum += dy[i];
    }
    scale_sum = block_sum(scale_sum);
    store_pair(scale_sum, block_sum(bias_sum), partial);
}

KERNEL normalise_backward(const float* x, const float* dy, const float* scale, const float* saved,
                          unsigned batch, unsigned channels, unsigned area, unsigned span,
                          const float* partial, float* d_scale, float* d_bias, float* dx) {
    Part part = own_part(batch, channels, area, span);
    unsigned channel = part.channel, count = batch * area;
    float mean = saved[2 * channel], inverse_deviation = saved[2 * channel + 1];
    float scale_sum = block_sum(load_of_pair(part, partial, 0));
    float bias_sum = block_sum(load_of_pair(part, partial, 1));
    if (part.first == 0 && threadIdx.x == 0) {
        d_scale[channel] = scale_sum;
        d_bias[channel] = bias_sum;
    }
    if (!dx) return;
    for (unsigned n = part.first + threadIdx.x; n < part.last; n += THREADS) {
        unsigned i = place_in(part, n);
        float normal = (x[i] - mean) * inverse_deviation;
        dx[i] = (dy[i] - (bias_sum + normal * scale_sum) / count) * scale[channel] * inverse_deviation;
    }
}
