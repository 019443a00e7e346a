/* Each step of the network is the same few parts, in this order, and may lack any but the second:
 *
 *     convolution or dense layer -> rescaling to a byte, with a shortcut added -> table -> pool
 *
 * A step works out one pooled value at a time, so nothing before its pool is ever stored. Batch norms are
 * part of the rescaling, and a ReLU is its clipping at 0. Activations are bytes, [channel][row][column].
 */
#define PIXELS (-1) /* in place of a start in the arena: the caller's image */
#define NOWHERE (-2)
#define FRACTION_BITS 8 /* that a rescaled sum has beyond a byte's own */

typedef struct {
    int32_t channels, height, width;
} Shape;

typedef struct {
    int32_t height, width, stride, padding;
} Window;

typedef struct {
    int32_t offset;
    int16_t multiplier;
    uint8_t shift;
    uint8_t pools_lowest; /* a negative scale followed the max-pool, and now comes before it */
} Rescale;

typedef struct {
    int32_t input_start, shortcut_start, output_start; /* in the arena */
    Shape input, unpooled, output;
    Window kernel, pool;
    int16_t input_zero, average_zero; /* the bytes that stand for 0 */
    const int8_t *weights;            /* [filter][channel][row][column]; NULL passes the input on */
    const Rescale *rescales;          /* [channel] */
    const uint8_t *table;             /* [256], or NULL */
    const Rescale *shortcut;          /* or NULL */
    const Rescale *average;           /* NULL: the pool takes the maximum */
} Step;

static int64_t rescale(int32_t sum, const Rescale *by)
{
    int64_t product = (int64_t)sum * by->multiplier;
    /* This rounds down with any compiler. C leaves the shift of a negative number open. */
    return (product < 0 ? ~(~product >> by->shift) : product >> by->shift) + by->offset;
}

static int32_t to_byte(int64_t rescaled)
{
    if (rescaled < 0) return 0;
    return rescaled >> FRACTION_BITS > 255 ? 255 : (int32_t)(rescaled >> FRACTION_BITS);
}

static int32_t place_in(const Shape *shape, int32_t channel, int32_t row, int32_t column)
{
    return (channel * shape->height + row) * shape->width + column;
}

/* One filter at one place. Taps that fall on the padding add nothing. */
static int32_t convolve(const Step *step, const uint8_t *input, int32_t filter, int32_t row, int32_t column)
{
    const Shape *shape = &step->input;
    const Window *kernel = &step->kernel;
    const int8_t *weights = step->weights + filter * shape->channels * kernel->height * kernel->width;
    const int32_t top = row * kernel->stride - kernel->padding, left = column * kernel->stride - kernel->padding;
    const int32_t first = left < 0 ? -left : 0;
    const int32_t last = left + kernel->width > shape->width ? shape->width - left : kernel->width;
    const int32_t zero = step->input_zero;
    int32_t sum = 0;
    for (int32_t channel = 0; channel < shape->channels; channel++) {
        for (int32_t y = top; y < top + kernel->height; y++, weights += kernel->width) {
            if (y < 0 || y >= shape->height) continue;
            const int32_t start = place_in(shape, channel, y, left);
            for (int32_t tap = first; tap < last; tap++) sum += (input[start + tap] - zero) * weights[tap];
        }
    }
    return sum;
}

/* One byte, before the pool. */
static int32_t activation(const Step *step, const uint8_t *input, const uint8_t *shortcut, int32_t channel,
                          int32_t row, int32_t column)
{
    const int32_t place = place_in(&step->unpooled, channel, row, column);
    const int32_t sum = step->weights ? convolve(step, input, channel, row, column)
                                      : input[place] - step->input_zero;
    int64_t total = rescale(sum, &step->rescales[channel]);
    if (shortcut) total += rescale(shortcut[place], step->shortcut);
    return step->table ? step->table[to_byte(total)] : to_byte(total);
}

/* One byte of the output. A step with no pool has a window of 1x1. */
static int32_t pooled(const Step *step, const uint8_t *input, const uint8_t *shortcut, int32_t channel,
                      int32_t row, int32_t column)
{
    const Window *pool = &step->pool;
    const int32_t top = row * pool->stride - pool->padding, left = column * pool->stride - pool->padding;
    int32_t total = 0, lowest = 255, highest = 0;
    for (int32_t y = top; y < top + pool->height; y++) {
        for (int32_t x = left; x < left + pool->width; x++) {
            if (y < 0 || y >= step->unpooled.height || x < 0 || x >= step->unpooled.width) continue;
            const int32_t value = activation(step, input, shortcut, channel, y, x);
            total += value - step->average_zero;
            if (value < lowest) lowest = value;
            if (value > highest) highest = value;
        }
    }
    if (step->average) return to_byte(rescale(total, step->average));
    return step->rescales[channel].pools_lowest ? lowest : highest;
}

static const uint8_t *bytes_at(int32_t start, const uint8_t *pixels)
{
    return start == NOWHERE ? NULL : start == PIXELS ? pixels : arena + start;
}

static void run_step(const Step *step, const uint8_t *pixels)
{
    const uint8_t *input = bytes_at(step->input_start, pixels);
    const uint8_t *shortcut = bytes_at(step->shortcut_start, pixels);
    uint8_t *output = arena + step->output_start;
    for (int32_t channel = 0; channel < step->output.channels; channel++)
        for (int32_t row = 0; row < step->output.height; row++)
            for (int32_t column = 0; column < step->output.width; column++)
                *output++ = (uint8_t)pooled(step, input, shortcut, channel, row, column);
}

/* The class layer keeps 32 bits. Returns the first class that has the highest score. */
static int run_class_layer(const Step *step, int32_t *scores)
{
    const int32_t limit = 0x7fffffff;
    int32_t best = 0, best_score = 0;
    for (int32_t unit = 0; unit < step->output.channels; unit++) {
        int64_t wide = rescale(convolve(step, arena + step->input_start, unit, 0, 0), &step->rescales[unit]);
        const int32_t score = wide > limit ? limit : wide < -limit ? -limit : (int32_t)wide;
        if (scores) scores[unit] = score;
        if (unit == 0 || score > best_score) {
            best = unit;
            best_score = score;
        }
    }
    return (int)best;
}
