// The gradient of a convolution's input, from those of its patches. sliding.cuh has the shapes.

constexpr unsigned TAPS = SIZE * SIZE;

// A thread for each input. d_patches is (batch, channels, TAPS, rows, columns).
KERNEL col2im(const float* __restrict__ d_patches, SHAPES, float* dx) {
    unsigned i = thread_index(), plane = i / width / height;
    if (plane >= batch * channels) return;
    auto term = [&](unsigned tap, unsigned output) {
        return d_patches[(plane * TAPS + tap) * rows * columns + output];
    };
    unsigned row = i / width % height + padding, column = i % width + padding;
    dx[i] = sum_over_windows<SIZE, STRIDE>(row, column, rows, columns, term);
}
