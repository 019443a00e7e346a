// For the kernels that slide a window of SIZE by SIZE taps in steps of STRIDE. They are compiled for each
// such pair. x is (batch, channels, height, width), and y is (batch, channels, rows, columns).
//
// A place in the padding wraps round as unsigned, and so fails the same test as one past the end.
// Tests are joined by & and not by &&, whose branches would keep the loads from overlapping.

#define SHAPES unsigned batch, unsigned channels, unsigned height, unsigned width, unsigned rows, \
               unsigned columns, unsigned padding

// Sums term(tap, output) over the windows that meet the input at this row and column of the padded plane.
template <unsigned size, unsigned stride, typename Term>
__device__ float sum_over_windows(unsigned row, unsigned column, unsigned rows, unsigned columns, Term term) {
    // The most windows along a side that meet one input.
    constexpr unsigned reach = (size + stride - 1) / stride;
    float sum = 0;
    for (unsigned up = 0; up < reach; up++) {
        unsigned tap_row = row % stride + up * stride, output_row = row / stride - up;
        bool row_meets = (tap_row < size) & (output_row < rows);
#pragma unroll
        for (unsigned back = 0; back < reach; back++) {
            unsigned tap_column = column % stride + back * stride, output_column = column / stride - back;
            bool meets = row_meets & (tap_column < size) & (output_column < columns);
            sum += meets ? term(tap_row * size + tap_column, output_row * columns + output_column) : 0;
        }
    }
    return sum;
}
