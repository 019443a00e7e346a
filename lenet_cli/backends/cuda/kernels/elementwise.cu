// Smooth activations, residual sums and the global average. Each has a thread for each value that it writes.

enum Smooth { TANH, SIGMOID, GELU };

__device__ float logistic(float x) { return 0.5f + 0.5f * tanhf(0.5f * x); }

// GELU is x times this gate. scale and cubic are its two constants.
__device__ float gelu_gate(float x, float scale, float cubic) { return logistic(scale * x * (1 + cubic * x * x)); }

KERNEL smooth(const float* x, unsigned kind, float scale, float cubic, unsigned count, float* y) {
    unsigned i = thread_index();
    if (i >= count) return;
    y[i] = kind == TANH ? tanhf(x[i]) : kind == SIGMOID ? logistic(x[i]) : x[i] * gelu_gate(x[i], scale, cubic);
}

KERNEL smooth_backward(const float* x, const float* y, const float* dy, unsigned kind, float scale, float cubic,
                       unsigned count, float* dx) {
    unsigned i = thread_index();
    if (i >= count) return;
    if (kind == GELU) {
        float gate = gelu_gate(x[i], scale, cubic);
        dx[i] = dy[i] * (gate + x[i] * gate * (1 - gate) * scale * (1 + 3 * cubic * x[i] * x[i]));
    } else {
        dx[i] = dy[i] * (kind == TANH ? 1 - y[i] * y[i] : y[i] * (1 - y[i]));
    }
}

// y may be x.
KERNEL add(const float* x, const float* shortcut, unsigned relu, unsigned count, float* y) {
    unsigned i = thread_index();
    if (i < count) y[i] = relu ? rectify(x[i] + shortcut[i]) : x[i] + shortcut[i];
}

// y is the output of the ReLU that follows, if there is one.
KERNEL add_backward(const float* y, const float* dy, unsigned count, float* dx, float* d_shortcut) {
    unsigned i = thread_index();
    if (i >= count) return;
    float gradient = y && y[i] <= 0 ? 0 : dy[i];
    if (dx) dx[i] = gradient;
    if (d_shortcut) d_shortcut[i] = gradient;
}

// count is the batch times the channels.
KERNEL average(const float* x, unsigned area, unsigned count, float* y) {
    unsigned i = thread_index();
    if (i >= count) return;
    float sum = 0;
    for (unsigned place = 0; place < area; place++) sum += x[i * area + place];
    y[i] = sum / area;
}

KERNEL average_backward(const float* dy, unsigned area, unsigned count, float* dx) {
    unsigned i = thread_index();
    if (i < count) dx[i] = dy[i / area] / area;
}
