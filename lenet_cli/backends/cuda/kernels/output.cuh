// Where a product goes, and what is done to it on the way: pooling, the bias and a ReLU, in that order.

// A (height, width) matrix, stored as (width / area, height, area). That is an activation if the rows are
// channels, and a plain matrix if area is the width. With `winners`, each value is the largest of a window of
// four sums, and the winner's place in its window is kept for the backward pass.
struct Output {
    float* __restrict__ values;
    unsigned char* __restrict__ winners;
    unsigned height, width, area, relu;
};

constexpr unsigned POOLED = 4;

__device__ unsigned column_start(const Output& output, unsigned column) {
    return column / output.area * output.height * output.area + column % output.area;
}

template <unsigned WINDOW>
__device__ void store(const Output& output, unsigned row, unsigned start, const float (&sums)[WINDOW],
                      float bias) {
    float value = sums[0];
    unsigned winner = 0;
    for (unsigned place = 1; place < WINDOW; place++) {
        bool wins = sums[place] > value || sums[place] != sums[place];  // the first of equals, or a NaN
        value = wins ? sums[place] : value;
        winner = wins ? place : winner;
    }
    value = output.relu ? rectify(value + bias) : value + bias;
    unsigned i = start + row * output.area;
    if (row < output.height) output.values[i] = value;
    if (row < output.height && WINDOW > 1) output.winners[i] = winner;
}
