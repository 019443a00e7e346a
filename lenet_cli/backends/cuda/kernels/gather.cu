// The step's batch, from the uint8 images: scaled to 0..1, then changed as in model/edits.py and
// model/distortion.py. A thread for each value.
// indices and edits are (steps, batch), and grids is (steps, batch, 2, GRID, GRID).

struct Edit { float mirrored, down, right, hole_top, hole_left, hole_side, gain, offset; };

__device__ unsigned reflect(float place, unsigned side) {
    return fmaxf(side - 1 - fabsf(side - 1 - fabsf(place)), 0);
}

// A (height, width) plane of bytes, which reads as it looks after its edit, if it has one.
struct Plane {
    const unsigned char* bytes;
    const Edit* edit;
    unsigned height, width;
    float grey;
};

__device__ float value_at(const Plane& plane, unsigned pixel) {
    if (!plane.edit) return plane.bytes[pixel] / 255.f;
    const Edit& edit = *plane.edit;
    float row = pixel / plane.width, column = pixel % plane.width;
    if (row >= edit.hole_top && row < edit.hole_top + edit.hole_side && column >= edit.hole_left &&
        column < edit.hole_left + edit.hole_side)
        return plane.grey;
    if (edit.mirrored) column = plane.width - 1 - column;
    pixel = reflect(row + edit.down, plane.height) * plane.width + reflect(column + edit.right, plane.width);
    return fminf(fmaxf(plane.bytes[pixel] / 255.f * edit.gain + edit.offset, 0), 1);
}

__device__ float value_at(const float* knots, unsigned knot) { return knots[knot]; }

// Bilinear sampling of (height, width) values, which repeat their edge.
template <typename Values>
__device__ float sample(const Values& values, unsigned height, unsigned width, float row, float column) {
    row = fminf(fmaxf(row, 0), height - 1);
    column = fminf(fmaxf(column, 0), width - 1);
    unsigned top = row, left = column;
    unsigned bottom = min(top + 1, height - 1), right = min(left + 1, width - 1);
    float lower = row - top, later = column - left;
    top *= width, bottom *= width;
    float above = value_at(values, top + left) * (1 - later) + value_at(values, top + right) * later;
    float below = value_at(values, bottom + left) * (1 - later) + value_at(values, bottom + right) * later;
    return above * (1 - lower) + below * lower;
}

KERNEL gather(const unsigned char* images, const int* indices, const float* edits, const float* grids,
              const int* cursor, float grey, unsigned batch, unsigned channels, unsigned height,
              unsigned width, float* x) {
    unsigned i = thread_index(), area = height * width;
    if (i >= batch * channels * area) return;
    unsigned pixel = i % area, channel = i / area % channels, entry = *cursor * batch + i / area / channels;
    // The whole set may be larger than 32 bits can index.
    const unsigned char* bytes = images + ((unsigned long long)indices[entry] * channels + channel) * area;
    Plane plane = {bytes, edits ? (const Edit*)edits + entry : nullptr, height, width, grey};
    if (grids) {
        const float* rows = grids + (unsigned long long)entry * 2 * GRID * GRID;
        float down = pixel / width * (GRID - 1.f) / max(height - 1, 1u);
        float across = pixel % width * (GRID - 1.f) / max(width - 1, 1u);
        float row = sample(rows, GRID, GRID, down, across);
        float column = sample(rows + GRID * GRID, GRID, GRID, down, across);
        x[i] = sample(plane, height, width, row, column);
    } else {
        x[i] = value_at(plane, pixel);
    }
}

// The same for the outputs of frozen layers, which are only copied.
KERNEL gather_features(const float* features, const int* indices, const int* cursor, unsigned batch,
                       unsigned values, float* x) {
    unsigned i = thread_index();
    if (i >= batch * values) return;
    x[i] = features[(unsigned long long)indices[*cursor * batch + i / values] * values + i % values];
}
