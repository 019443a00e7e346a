// The matrix product behind convolutions and dense layers, in all three directions. matrices.py describes its
// factors by tables of offsets, so an image's patches are read where they lie.
//
// A block computes a tile of ROWS by COLUMNS sums. In each step it brings DEPTH terms of them into shared
// memory, while it multiplies those of the step before. A warp has a square of the tile, which it keeps in
// registers. Where the tile has fewer squares than the block has warps, several warps share a square's terms
// as slices.

constexpr unsigned WARP = 32, WARPS = THREADS / WARP;
constexpr unsigned SQUARE = ROWS < 32 ? ROWS : 32;
constexpr unsigned ACROSS = COLUMNS / SQUARE, SQUARES = ROWS / SQUARE * ACROSS, SLICES = WARPS / SQUARES;
constexpr unsigned RUN = 4;  // neighbouring floats, which one instruction reads from shared memory
constexpr unsigned OWN_ROWS = SQUARE / 8, OWN_COLUMNS = SQUARE / 4;  // of a thread: a warp is 8 by 4 threads

// A row or a column of a factor, as matrices.py explains. The tables are padded with entries that hide
// everything.
struct alignas(8) Entry {
    unsigned offset, overhang;
};

__device__ float element(const float* __restrict__ values, Entry line, Entry term) {
    bool is_padding = (line.overhang + term.overhang) & 0x80808080u;
    return is_padding ? 0 : values[line.offset + term.offset];
}

// Brings one factor's share of each step into shared memory. SIDE is the tile's rows or its columns.
template <unsigned SIDE> struct Loader {
    const float* __restrict__ values;
    const Entry* __restrict__ depth_table;
    unsigned first_line, first_term;  // this thread has every GROUPth of each
    Entry lines[SIDE / GROUP], terms[DEPTH / GROUP];
    float fetched[DEPTH / GROUP][SIDE / GROUP];

    // Neighbouring threads should read neighbouring values, which lie either along the depth or across it.
    __device__ Loader(const float* values, const Entry* line_table, const Entry* depth_table,
                      unsigned along_depth)
        : values(values), depth_table(depth_table) {
        first_term = along_depth ? threadIdx.x % GROUP : threadIdx.x / GROUP;
        first_line = along_depth ? threadIdx.x / GROUP : threadIdx.x % GROUP;
#pragma unroll
        for (unsigned i = 0; i < SIDE / GROUP; i++) lines[i] = line_table[first_line + i * GROUP];
    }

    __device__ void look_up(unsigned step) {
        const Entry* own = depth_table + (step * DEPTH + first_term);
#pragma unroll
        for (unsigned k = 0; k < DEPTH / GROUP; k++) terms[k] = own[k * GROUP];
    }

    // Starts to load the step that was looked up, and looks up the next.
    __device__ void fetch(unsigned step) {
#pragma unroll
        for (unsigned k = 0; k < DEPTH / GROUP; k++)
#pragma unroll
            for (unsigned i = 0; i < SIDE / GROUP; i++) fetched[k][i] = element(values, lines[i], terms[k]);
        look_up(step + 1);
    }

    __device__ void put(float (&panel)[DEPTH][SIDE + RUN]) const {
#pragma unroll
        for (unsigned k = 0; k < DEPTH / GROUP; k++)
#pragma unroll
            for (unsigned i = 0; i < SIDE / GROUP; i++)
                panel[first_term + k * GROUP][first_line + i * GROUP] = fetched[k][i];
    }
};

// Rows are padded by a run, so that they start in different banks.
struct Panels {
    float a[DEPTH][ROWS + RUN], b[DEPTH][COLUMNS + RUN];
};

union alignas(16) Shared {
    Panels panels[2];  // steps take turns, so one barrier a step is enough
    float sums[SLICES][ROWS][COLUMNS + RUN];
};

// A thread's sums. Shared memory serves a warp fastest if threads 1 or 2 apart read the same run.
struct Accumulator {
    unsigned slice, top, left;
    float sums[OWN_ROWS][OWN_COLUMNS] = {};

    __device__ Accumulator() {
        unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
        slice = warp / SQUARES;
        top = warp % SQUARES / ACROSS * SQUARE + (lane / 8 * 2 + lane % 2) * OWN_ROWS;
        left = warp % ACROSS * SQUARE + lane / 2 % 4 * RUN;
    }

    __device__ unsigned column(unsigned j) const { return left + j / RUN * 4 * RUN + j % RUN; }

    __device__ void add(const Panels& panels) {
#pragma unroll
        for (unsigned n = 0; n < DEPTH / SLICES; n++) {
            unsigned k = slice * (DEPTH / SLICES) + n;
#pragma unroll
            for (unsigned i = 0; i < OWN_ROWS; i++)
#pragma unroll
                for (unsigned j = 0; j < OWN_COLUMNS; j++)
                    sums[i][j] += panels.a[k][top + i] * panels.b[k][column(j)];
        }
    }

    __device__ void put(Shared& shared) const {
#pragma unroll
        for (unsigned i = 0; i < OWN_ROWS; i++)
#pragma unroll
            for (unsigned j = 0; j < OWN_COLUMNS; j++) shared.sums[slice][top + i][column(j)] = sums[i][j];
    }
};

// Adds up the slices and stores the tile, with neighbouring threads on neighbouring columns.
template <unsigned WINDOW>
__device__ void store_tile(const Output& output, const Shared& shared, const float* biases,
                           unsigned bias_by_row, unsigned top, unsigned left) {
    constexpr unsigned WIDTH = COLUMNS / WINDOW, AT_ONCE = THREADS / WIDTH;
    unsigned first_row = threadIdx.x / WIDTH, column = threadIdx.x % WIDTH;
    if (first_row >= ROWS || left / WINDOW + column >= output.width) return;
    unsigned start = column_start(output, left / WINDOW + column);
#pragma unroll
    for (unsigned down = 0; down < ROWS; down += AT_ONCE) {
        unsigned row = first_row + down;
        float sums[WINDOW] = {};
#pragma unroll
        for (unsigned slice = 0; slice < SLICES; slice++)
#pragma unroll
            for (unsigned place = 0; place < WINDOW; place++)
                sums[place] += shared.sums[slice][row][column * WINDOW + place];
        store(output, top + row, start, sums, biases[bias_by_row ? row : column]);
    }
}

// A block for each tile and each part of `part_steps` steps. Each part has a whole output of its own.
KERNEL multiply(const float* __restrict__ a, const unsigned* __restrict__ a_rows,
                const unsigned* __restrict__ a_columns, unsigned a_along_depth, const float* __restrict__ b,
                const unsigned* __restrict__ b_columns, const unsigned* __restrict__ b_rows,
                unsigned b_along_depth, unsigned tiles_across, unsigned steps, unsigned part_steps,
                unsigned height, unsigned width, unsigned area, const float* __restrict__ bias,
                unsigned bias_by_row, unsigned relu, unsigned char* winners, float* values) {
    __shared__ Shared shared;
    __shared__ float biases[THREADS];
    unsigned tiles_down = (height + ROWS - 1) / ROWS;
    unsigned strip = blockIdx.x / tiles_down, part = strip / tiles_across;
    unsigned top = blockIdx.x % tiles_down * ROWS, left = strip % tiles_across * COLUMNS;
    unsigned first = part * part_steps, last = min(first + part_steps, steps);

    Loader<ROWS> from_a(a, (const Entry*)a_rows + top, (const Entry*)a_columns, a_along_depth);
    Loader<COLUMNS> from_b(b, (const Entry*)b_columns + left, (const Entry*)b_rows, b_along_depth);
    from_a.look_up(first);
    from_b.look_up(first);
    unsigned biased = (bias_by_row ? top : left) + threadIdx.x;
    float own_bias = bias && biased < (bias_by_row ? height : width) ? bias[biased] : 0;
    from_a.fetch(first);
    from_b.fetch(first);
    biases[threadIdx.x] = own_bias;

    Accumulator accumulator;
#pragma unroll 1
    for (unsigned step = first; step < last; step++) {
        Panels& panels = shared.panels[step % 2];
        from_a.put(panels.a);
        from_b.put(panels.b);
        __syncthreads();
        if (step + 1 < last) {
            from_a.fetch(step + 1);
            from_b.fetch(step + 1);
        }
        accumulator.add(panels);
    }
    __syncthreads();  // the sums take the place of the panels
    accumulator.put(shared);
    __syncthreads();

    Output output = {values + part * height * width, winners, height, width, area, relu};
    if (winners) store_tile<POOLED>(output, shared, biases, bias_by_row, top, left);
    else store_tile<1>(output, shared, biases, bias_by_row, top, left);
}
