// Batch normalisation, as in model/layers/batchnorm.py, with an optional ReLU. A block for each part of a
// channel. Where there are several parts, a direction is two kernels: the first leaves two sums for each
// block in partial, which is (channels, parts, 2), and every block of the second finishes its channel's sums
// for itself.

struct Pair {
    float first, second;
};

__device__ void store_pair(Pair pair, float* partial) {
    if (threadIdx.x != 0) return;
    partial[2 * blockIdx.x] = pair.first;
    partial[2 * blockIdx.x + 1] = pair.second;
}

// Thread n gets what the channel's nth part has stored, or zeros if there is no such part.
__device__ Pair load_pair(const Part& part, const float* partial) {
    if (threadIdx.x >= part.parts) return {0, 0};
    const float* pair = partial + 2 * (part.channel * part.parts + threadIdx.x);
    return {pair[0], pair[1]};
}

// The part's mean, and its sum of squares about that mean, which loses no digits to a large offset.
__device__ Pair moments_of_part(const Part& part, const float* __restrict__ x) {
    float sum = 0, squares = 0;
    FOR_EACH_IN(part, i) sum += x[i];
    float mean = block_sum(sum) / (part.last - part.first);
    FOR_EACH_IN(part, i) squares += (x[i] - mean) * (x[i] - mean);
    return {mean, block_sum(squares)};
}

// The same for the whole channel of `count` values.
__device__ Pair moments_of_channel(const Part& part, const float* partial, unsigned count, unsigned span) {
    float size = threadIdx.x < part.parts ? min(span, count - threadIdx.x * span) : 0;
    auto [part_mean, within] = load_pair(part, partial);
    float mean = block_sum(size * part_mean) / count;
    float between = size ? size * (part_mean - mean) * (part_mean - mean) : 0;
    return {mean, block_sum(within + between)};
}

KERNEL normalise_sums(const float* __restrict__ x, unsigned batch, unsigned channels, unsigned area,
                      unsigned span, float* partial) {
    store_pair(moments_of_part(part_of(blockIdx.x, batch, channels, area, span), x), partial);
}

// saved is (channels, 2): the batch's mean and inverse deviation. Without it, the running statistics serve.
KERNEL normalise(const float* __restrict__ x, const float* scale, const float* bias, unsigned batch,
                 unsigned channels, unsigned area, unsigned span, const float* partial, float epsilon,
                 float momentum, unsigned relu, float* running_mean, float* running_variance, float* saved,
                 float* __restrict__ y) {
    Part part = part_of(blockIdx.x, batch, channels, area, span);
    unsigned channel = part.channel, count = batch * area;
    float own_scale = scale[channel], own_bias = bias[channel], mean, variance;
    if (saved) {
        Pair moments = partial ? moments_of_channel(part, partial, count, span) : moments_of_part(part, x);
        mean = moments.first;
        variance = moments.second / count;
    } else {
        mean = running_mean[channel];
        variance = running_variance[channel];
    }
    float inverse_deviation = 1 / sqrtf(variance + epsilon);
    FOR_EACH_IN(part, i) {
        float value = (x[i] - mean) * inverse_deviation * own_scale + own_bias;
        y[i] = relu ? rectify(value) : value;
    }
    if (!saved || part.index != 0 || threadIdx.x != 0) return;
    saved[2 * channel] = mean;
    saved[2 * channel + 1] = inverse_deviation;
    float unbiased = variance * count / max(count - 1, 1u);
    running_mean[channel] += momentum * (mean - running_mean[channel]);
    running_variance[channel] += momentum * (unbiased - running_variance[channel]);
}

// What the backward pass reads. y is the output of the ReLU, if there is one.
struct Normalised {
    const float* __restrict__ x;
    const float* __restrict__ y;
    const float* __restrict__ dy;
    float mean, inverse_deviation;

    __device__ float normal(unsigned i) const { return (x[i] - mean) * inverse_deviation; }

    __device__ float gradient(unsigned i) const {
        float unmasked = dy[i];  // loaded before y is known, so that the two loads overlap
        return y && y[i] <= 0 ? 0 : unmasked;
    }
};

// This thread's share of the gradients of the scale and the bias.
__device__ Pair own_gradients(const Part& part, const Normalised& values) {
    Pair sums = {0, 0};
    FOR_EACH_IN(part, i) {
        sums.first += values.gradient(i) * values.normal(i);
        sums.second += values.gradient(i);
    }
    return sums;
}

KERNEL normalise_backward_sums(const float* __restrict__ x, const float* __restrict__ y,
                               const float* __restrict__ dy, const float* saved, unsigned batch,
                               unsigned channels, unsigned area, unsigned span, float* partial) {
    Part part = part_of(blockIdx.x, batch, channels, area, span);
    Pair sums = own_gradients(part, {x, y, dy, saved[2 * part.channel], saved[2 * part.channel + 1]});
    store_pair({block_sum(sums.first), block_sum(sums.second)}, partial);
}

KERNEL normalise_backward(const float* __restrict__ x, const float* __restrict__ y,
                          const float* __restrict__ dy, const float* saved, unsigned batch, unsigned channels,
                          unsigned area, unsigned span, const float* partial, const float* scale,
                          float* d_scale, float* d_bias, float* __restrict__ dx) {
    Part part = part_of(blockIdx.x, batch, channels, area, span);
    unsigned channel = part.channel, count = batch * area;
    Normalised values = {x, y, dy, saved[2 * channel], saved[2 * channel + 1]};
    float gain = scale[channel] * values.inverse_deviation;
    Pair sums = partial ? load_pair(part, partial) : own_gradients(part, values);
    float scale_sum = block_sum(sums.first), bias_sum = block_sum(sums.second);
    if (part.index == 0 && threadIdx.x == 0) {
        d_scale[channel] = scale_sum;
        d_bias[channel] = bias_sum;
    }
    if (!dx) return;
    float shift = bias_sum / count, tilt = scale_sum / count;
    FOR_EACH_IN(part, i) dx[i] = (values.gradient(i) - shift - values.normal(i) * tilt) * gain;
}
