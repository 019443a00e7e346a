// Smooth activations, residual sums and the global average. Most have a thread for each value that it writes.

enum Smooth { TANH, SIGMOID, GELU };

__device__ float logistic(float x) { return 0.5f + 0.5f * tanhf(0.5f * x); }

// GELU is x times the logistic of x times a polynomial in x * x, whose highest power comes first.
#define SERIES float a, float b, float c, float d, float e

__device__ float quartic(float u, SERIES) { return (((a * u + b) * u + c) * u + d) * u + e; }

__device__ float gelu_gate(float x, SERIES) { return logistic(x * quartic(x * x, a, b, c, d, e)); }

KERNEL smooth(const float* x, unsigned kind, SERIES, unsigned count, float* y) {
    unsigned i = thread_index();
    if (i >= count) return;
    y[i] = kind == TANH      ? tanhf(x[i])
           : kind == SIGMOID ? logistic(x[i])
                             : x[i] * gelu_gate(x[i], a, b, c, d, e);
}

KERNEL smooth_backward(const float* x, const float* y, const float* dy, unsigned kind, SERIES, unsigned count,
                       float* dx) {
    unsigned i = thread_index();
    if (i >= count) return;
    if (kind == GELU) {
        float gate = gelu_gate(x[i], a, b, c, d, e);
        float slope = quartic(x[i] * x[i], 9 * a, 7 * b, 5 * c, 3 * d, e);
        dx[i] = dy[i] * (gate + x[i] * gate * (1 - gate) * slope);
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

// A group of threads for each value. count is the batch times the channels.
KERNEL average(const float* __restrict__ x, unsigned area, unsigned count, float* y) {
    unsigned i = blockIdx.x * GROUP + threadIdx.x % GROUP, member = threadIdx.x / GROUP;
    float sum = 0;
#pragma unroll 4
    for (int n = 0; n < turns(member, i < count ? area : 0, GROUP); n++)
        sum += x[i * area + member + n * GROUP];
    sum = group_sum(sum);
    if (i < count && member == 0) y[i] = sum / area;
}

KERNEL average_backward(const float* dy, unsigned area, unsigned count, float* dx) {
    unsigned i = thread_index();
    if (i < count) dx[i] = dy[i / area] / area;
}
