// Max pooling. sliding.cuh has the shapes.

constexpr unsigned TAPS = SIZE * SIZE;

// A thread for each output. winners gets the tap of the first maximum, or of a NaN.
KERNEL max_pool(const float* __restrict__ x, SHAPES, float* y, unsigned* winners) {
    unsigned i = thread_index(), plane = i / columns / rows;
    if (plane >= batch * channels) return;
    unsigned top = i / columns % rows * STRIDE - padding, left = i % columns * STRIDE - padding;
    float highest = 0;
    unsigned winner = TAPS;  // none yet
    for (unsigned tap = 0; tap < TAPS; tap++) {
        unsigned row = top + tap / SIZE, column = left + tap % SIZE;
        bool is_inside = (row < height) & (column < width);
        float value = is_inside ? x[(plane * height + row) * width + column] : 0;
        bool wins = is_inside && (winner == TAPS || value > highest || value != value);
        highest = wins ? value : highest;
        winner = wins ? tap : winner;
    }
    y[i] = highest;
    if (winners) winners[i] = winner;
}

// A thread for each input.
KERNEL max_pool_backward(const float* __restrict__ dy, const unsigned* __restrict__ winners, SHAPES,
                         float* dx) {
    unsigned i = thread_index(), plane = i / width / height;
    if (plane >= batch * channels) return;
    auto term = [&](unsigned tap, unsigned output) {
        float gradient = dy[plane * rows * columns + output];
        return winners[plane * rows * columns + output] == tap ? gradient : 0;
    };
    unsigned row = i / width % height + padding, column = i % width + padding;
    dx[i] = sum_over_windows<SIZE, STRIDE>(row, column, rows, columns, term);
}
