// Layer normalisation, as in model/layers/layernorm.py. saved is (batch * area, 2): each place's mean and
// inverse deviation.

// A thread for each place, so that neighbouring threads read neighbouring values.
KERNEL layer_norm(const float* x, const float* scale, const float* bias, unsigned batch, unsigned channels,
                  unsigned area, float epsilon, float* saved, float* y) {
    unsigned place = thread_index(), first = place / area * channels * area + place % area;
    if (place >= batch * area) return;
    float mean = 0, squares = 0;
    for (unsigned c = 0; c < channels; c++) mean += x[first + c * area];
    mean /= channels;
    for (unsigned c = 0, i = first; c < channels; c++, i += area) squares += (x[i] - mean) * (x[i] - mean);
    float gain = 1 / sqrtf(squares / channels + epsilon);
    saved[2 * place] = mean;
    saved[2 * place + 1] = gain;
    for (unsigned c = 0, i = first; c < channels; c++, i += area) y[i] = (x[i] - mean) * gain * scale[c] + bias[c];
}

// A thread for each place.
KERNEL layer_norm_backward(const float* x, const float* dy, const float* scale, const float* saved,
                           unsigned batch, unsigned channels, unsigned area, float* dx) {
    unsigned place = thread_index(), first = place / area * channels * area + place % area;
    if (place >= batch * area) return;
    float mean = saved[2 * place], gain = saved[2 * place + 1], shift = 0, tilt = 0;
    for (unsigned c = 0, i = first; c < channels; c++, i += area) {
        shift += dy[i] * scale[c];
        tilt += dy[i] * scale[c] * (x[i] - mean) * gain;
    }
    for (unsigned c = 0, i = first; c < channels; c++, i += area)
        dx[i] = (dy[i] * scale[c] - (shift + (x[i] - mean) * gain * tilt) / channels) * gain;
}

// A block for each channel.
KERNEL layer_norm_backward_sums(const float* x, const float* dy, const float* saved, unsigned batch,
                                unsigned channels, unsigned area, float* d_scale, float* d_bias) {
    float scale_sum = 0, bias_sum = 0;
    for (unsigned place = threadIdx.x; place < batch * area; place += THREADS) {
        unsigned i = (place / area * channels + blockIdx.x) * area + place % area;
        scale_sum += dy[i] * (x[i] - saved[2 * place]) * saved[2 * place + 1];
        bias_sum += dy[i];
    }
    scale_sum = block_sum(scale_sum);
    bias_sum = block_sum(bias_sum);
    if (threadIdx.x != 0) return;
    d_scale[blockIdx.x] = scale_sum;
    d_bias[blockIdx.x] = bias_sum;
}
