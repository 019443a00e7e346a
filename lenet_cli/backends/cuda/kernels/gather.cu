// The step's batch, from the uint8 images: scaled to 0..1, and distorted as in model/distortion.py.
// A thread for each value. indices is (steps, batch) and grids is (steps, batch, 2, GRID, GRID).

// Bilinear sampling of a (height, width) plane, which repeats its edge.
template <typename Value>
__device__ float sample(const Value* plane, unsigned height, unsigned width, float row, float column) {
    row = fminf(fmaxf(row, 0), height - 1);
    column = fminf(fmaxf(column, 0), width - 1);
    unsigned top = row, left = column;
    unsigned bottom = min(top + 1, height - 1), right = min(left + 1, width - 1);
    float lower = row - top, later = column - left;
    float above = plane[top * width + left] * (1 - later) + plane[top * width + right] * later;
    float below = plane[bottom * width + left] * (1 - later) + plane[bottom * width + right] * later;
    return above * (1 - lower) + below * lower;
}

KERNEL gather(const unsigned char* images, const int* indices, const float* grids, const int* cursor,
              unsigned batch, unsigned channels, unsigned height, unsigned width, float* x) {
    unsigned i = thread_index(), area = height * width;
    if (i >= batch * channels * area) return;
    unsigned pixel = i % area, channel = i / area % channels, entry = *cursor * batch + i / area / channels;
    // The whole set may be larger than 32 bits can index.
    const unsigned char* plane = images + ((unsigned long long)indices[entry] * channels + channel) * area;
    float value = plane[pixel];
    if (grids) {
        const float* rows = grids + (unsigned long long)entry * 2 * GRID * GRID;
        float down = pixel / width * (GRID - 1.f) / max(height - 1, 1u);
        float across = pixel % width * (GRID - 1.f) / max(width - 1, 1u);
        float row = sample(rows, GRID, GRID, down, across);
        float column = sample(rows + GRID * GRID, GRID, GRID, down, across);
        value = sample(plane, height, width, row, column);
    }
    x[i] = value / 255;
}
