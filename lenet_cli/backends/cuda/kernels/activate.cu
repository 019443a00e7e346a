// The bias, ReLU and pooling that follow a product. Each has a thread for each value of x or dy.

// y may be x.
KERNEL activate(const float* x, const float* bias, unsigned relu, unsigned batch, unsigned channels,
                unsigned area, float* y) {
    unsigned i = thread_index();
    if (i >= batch * channels * area) return;
    float value = bias ? x[i] + bias[i / area % channels] : x[i];
    y[i] = relu ? rectify(value) : value;
}

// dx may be dy.
KERNEL relu_backward(const float* y, const float* dy, unsigned count, float* dx) {
    unsigned i = thread_index();
    if (i < count) dx[i] = y[i] > 0 ? dy[i] : 0;
}

// Gives each gradient to the winner of its 2x2 window in the (height, width) planes of dx. An odd edge of dx
// is never written, and stays 0. With the output y of a ReLU, it first clears dy where the unit was off.
KERNEL unpool(const float* y, const unsigned char* winners, unsigned count, unsigned height, unsigned width,
              float* dy, float* dx) {
    unsigned i = thread_index(), rows = height / 2, columns = width / 2;
    if (i >= count) return;
    unsigned winner = winners[i];
    float gradient = dy[i];
    if (y) dy[i] = gradient = y[i] > 0 ? gradient : 0;
    unsigned plane = i / columns / rows, row = i / columns % rows, column = i % columns;
    float* window = dx + (plane * height + 2 * row) * width + 2 * column;
    for (unsigned place = 0; place < POOLED; place++)
        window[place / 2 * width + place % 2] = place == winner ? gradient : 0;
}
