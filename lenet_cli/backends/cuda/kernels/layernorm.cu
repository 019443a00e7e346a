// Layer normalisation, as in model/layers/layernorm.py. saved is (batch * area, 2): each place's mean and
// inverse deviation.

// A group of threads shares the channels of a place, so that neighbouring threads read neighbouring values.
// This thread has every GROUPth channel from `first` up to `end`, which is 0 past the last place.
struct Place {
    unsigned index, start, first, end;
};

__device__ Place own_place(unsigned batch, unsigned channels, unsigned area) {
    unsigned index = blockIdx.x * GROUP + threadIdx.x % GROUP;
    unsigned start = index / area * channels * area + index % area;
    return {index, start, threadIdx.x / GROUP, index < batch * area ? channels : 0};
}

#define FOR_EACH_CHANNEL(place, c, i)                                                          \
    _Pragma("unroll 4") for (int turn = 0; turn < turns(place.first, place.end, GROUP); turn++) \
        if (unsigned c = place.first + turn * GROUP, i = place.start + c * area; true)

KERNEL layer_norm(const float* __restrict__ x, const float* __restrict__ scale,
                  const float* __restrict__ bias, unsigned batch, unsigned channels, unsigned area,
                  float epsilon, float* saved, float* y) {
    Place place = own_place(batch, channels, area);
    float sum = 0, squares = 0;
    FOR_EACH_CHANNEL(place, c, i) sum += x[i];
    float mean = group_sum(sum) / channels;
    FOR_EACH_CHANNEL(place, c, i) squares += (x[i] - mean) * (x[i] - mean);
    float gain = 1 / sqrtf(group_sum(squares) / channels + epsilon);
    FOR_EACH_CHANNEL(place, c, i) y[i] = (x[i] - mean) * gain * scale[c] + bias[c];
    if (place.first != 0 || place.end == 0) return;
    saved[2 * place.index] = mean;
    saved[2 * place.index + 1] = gain;
}

KERNEL layer_norm_backward(const float* __restrict__ x, const float* __restrict__ dy,
                           const float* __restrict__ scale, const float* saved, unsigned batch,
                           unsigned channels, unsigned area, float* dx) {
    Place place = own_place(batch, channels, area);
    float mean = place.end ? saved[2 * place.index] : 0, gain = place.end ? saved[2 * place.index + 1] : 0;
    float shift = 0, tilt = 0;
    FOR_EACH_CHANNEL(place, c, i) {
        shift += dy[i] * scale[c];
        tilt += dy[i] * scale[c] * (x[i] - mean) * gain;
    }
    shift = group_sum(shift) / channels;
    tilt = group_sum(tilt) / channels;
    FOR_EACH_CHANNEL(place, c, i) dx[i] = (dy[i] * scale[c] - shift - (x[i] - mean) * gain * tilt) * gain;
}

// The gradient of the scale. A block for each part of a channel; partial is (parts, channels).
KERNEL layer_norm_backward_scale(const float* __restrict__ x, const float* __restrict__ dy,
                                 const float* __restrict__ saved, unsigned batch, unsigned channels,
                                 unsigned area, unsigned span, float* partial) {
    Part part = part_of(blockIdx.x, batch, channels, area, span);
    float sum = 0;
    FOR_EACH_IN(part, i) {
        unsigned place = i / area / channels * area + i % area;
        sum += dy[i] * (x[i] - saved[2 * place]) * saved[2 * place + 1];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) partial[part.index * channels + part.channel] = sum;
}
