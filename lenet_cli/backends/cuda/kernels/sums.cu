// Long sums, which are cut into parts so that they fill the card.

// A block for each part of a channel. partial is (parts, channels).
KERNEL sum_channels(const float* __restrict__ x, unsigned batch, unsigned channels, unsigned area,
                    unsigned span, float* partial) {
    Part part = part_of(blockIdx.x, batch, channels, area, span);
    float sum = 0;
    FOR_EACH_IN(part, i) sum += x[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) partial[part.index * channels + part.channel] = sum;
}

template <unsigned WINDOW>
__device__ void add_windows(const float* __restrict__ partial, unsigned parts, unsigned in_groups,
                            const float* bias, unsigned bias_by_row, const Output& output) {
    unsigned count = output.height * output.width;
    unsigned i = in_groups ? blockIdx.x * GROUP + threadIdx.x % GROUP : thread_index();
    unsigned first = in_groups ? threadIdx.x / GROUP : 0, stride = in_groups ? GROUP : 1;
    unsigned row = i / output.width, column = i % output.width;
    float sums[WINDOW] = {}, own_bias = 0;
    if (i < count) {
        if (bias) own_bias = bias[bias_by_row ? row : column];
#pragma unroll 4
        for (int n = 0; n < (in_groups ? turns(first, parts, GROUP) : int(parts)); n++)
            for (unsigned place = 0; place < WINDOW; place++)
                sums[place] += partial[((first + n * stride) * count + i) * WINDOW + place];
    }
    if (in_groups)
        for (unsigned place = 0; place < WINDOW; place++) sums[place] = group_sum(sums[place]);
    if (first == 0) store(output, row, column_start(output, column), sums, own_bias);
}

// Adds up partial, which is (parts, height, width, window). A thread for each output, or with in_groups a
// group, which suits many parts of few outputs.
KERNEL add_parts(const float* partial, unsigned parts, unsigned in_groups, unsigned height, unsigned width,
                 unsigned area, const float* bias, unsigned bias_by_row, unsigned relu,
                 unsigned char* winners, float* values) {
    Output output = {values, winners, height, width, area, relu};
    if (winners) add_windows<POOLED>(partial, parts, in_groups, bias, bias_by_row, output);
    else add_windows<1>(partial, parts, in_groups, bias, bias_by_row, output);
}
