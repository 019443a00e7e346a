/* Every step of the network has the same parts, in this order, and may lack any but the third:
 *
 *     a sum over a window -> max-pool -> rescaling to a byte, with a shortcut added -> table
 *
 * Only a step's output is stored. Batch norms are part of the rescaling, and a ReLU is its clipping at 0.
 * Activations are bytes, [row][column][channel].
 */
#define NOWHERE ((Number)-1)
#define ALL_ROWS ((Number)-1)
#define FRACTION_BITS 8 /* that a rescaled sum has beyond a byte's own */
#define WEIGHT_ZERO 128 /* the byte that stands for a weight of 0. Bytes with no sign are quicker to load. */

typedef struct {
    Number channels, height, width;
} Shape;

typedef struct {
    Number height, width, stride, padding;
} Window;

typedef struct {
    int32_t offset;
    int16_t multiplier;
    uint8_t shift;
} Rescale;

typedef struct {
    Number input_start, shortcut_start, output_start, patches_start; /* in the arena */
    Shape input, output;
    Window kernel, pool;
    Number input_zero;  /* the byte that stands for 0 */
    Number reads_image; /* of which the arena may hold only a few rows, so */
    Number row_mask;    /* row y of the input lies at y & row_mask */
    const uint8_t *weights;
    const Rescale *rescales; /* [channel] */
    const uint8_t *table;    /* [256], or NULL */
    const Rescale *shortcut; /* or NULL */
} Step;

/* One call of the network. */
typedef struct Run {
    void (*read_row)(const void *image, int32_t y, uint8_t *row);
    const void *image;
    int32_t *scores;
    int32_t rows_read, answer, best_score;
} Run;

static int32_t lower(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

static int32_t higher(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

static void read_planes(const void *image, int32_t y, uint8_t *row)
{
    const uint8_t *pixels = (const uint8_t *)image + y * WIDTH;
    for (int32_t x = 0; x < WIDTH; x++)
        for (int32_t channel = 0; channel < CHANNELS; channel++) *row++ = pixels[channel * HEIGHT * WIDTH + x];
}

static uint8_t *input_row(const Step *step, int32_t y)
{
    return arena + step->input_start + (y & step->row_mask) * step->input.width * step->input.channels;
}

/* Reads the image as far as this row of the step's output needs it. */
static void read_ahead(Run *run, const Step *step, int32_t row)
{
    const int32_t last = row * step->pool.stride + step->pool.height - 1;
    const int32_t end = last * step->kernel.stride + step->kernel.height - step->kernel.padding;
    for (; step->reads_image && run->rows_read < end && run->rows_read < HEIGHT; run->rows_read++)
        run->read_row(run->image, run->rows_read, input_row(step, run->rows_read));
}

static int64_t rescale(int32_t sum, const Rescale *by)
{
    const int64_t product = (int64_t)sum * by->multiplier;
    /* This rounds down with any compiler. C leaves the shift of a negative number open. */
    return (product < 0 ? ~(~product >> by->shift) : product >> by->shift) + by->offset;
}

/* The last two parts of a step. The class layer keeps 32 bits, and the first of its highest scores wins. */
static void finish(Run *run, const Step *step, int32_t place, int32_t channel, int32_t sum)
{
    const int32_t limit = 0x7fffffff, at = place * step->output.channels + channel;
    int64_t wide = rescale(sum, &step->rescales[channel]);
    if (step->shortcut) wide += rescale(arena[step->shortcut_start + at], step->shortcut);
    if (step->output_start != NOWHERE) {
        const uint8_t byte = (uint8_t)(wide < 0 ? 0 : wide >> (8 + FRACTION_BITS) ? 255 : wide >> FRACTION_BITS);
        arena[step->output_start + at] = step->table ? step->table[byte] : byte;
        return;
    }
    const int32_t value = wide == (int32_t)wide ? (int32_t)wide : wide < 0 ? -limit - 1 : limit;
    if (run->scores) run->scores[channel] = value;
    if (channel == 0 || value > run->best_score) {
        run->answer = channel;
        run->best_score = value;
    }
}
