/* A convolution or a dense layer works on two places, a and b, and two filters, f and g, at once, so that
 * each byte which it loads serves twice. The inputs under the kernel, a patch, are first copied out as
 * [tap][place], with any padding. Weights are [pair of filters][tap][filter], and bytes of 0 fill them up to
 * a multiple of four taps.
 */
#if defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_BIG_ENDIAN)
/* The macro says only that the processor has SMLAD. The <arm_acle.h> of older GCCs, such as Arduino's, does
 * not have it, so any compiler that takes GCC's assembler statements gets one.
 */
#ifdef __GNUC__
#define ADD_PRODUCTS(sum, x, w) __asm__("smlad %0, %1, %2, %3" : "=r"(sum) : "r"(x), "r"(w), "r"(sum))
#else
#include <arm_acle.h>
#define ADD_PRODUCTS(sum, x, w) sum = __smlad((int16x2_t)(x), (int16x2_t)(w), sum)
#endif

/* A compiler that cannot see this mask keeps it in a register, and then shifts and masks in one go. */
static const volatile uint32_t even_bytes = 0xff00ff;
#define BEGIN_TAPS const uint32_t mask = even_bytes

/* A word holds two taps. Its even and its odd bytes become halves, and SMLAD adds two products. */
#define ADD_TWO_TAPS(x, w)                                                                                   \
    {                                                                                                        \
        uint32_t inputs, factors;                                                                            \
        memcpy(&inputs, x, 4), memcpy(&factors, w, 4);                                                       \
        const uint32_t a = inputs & mask, b = inputs >> 8 & mask;                                            \
        const uint32_t f = factors & mask, g = factors >> 8 & mask;                                          \
        ADD_PRODUCTS(af, a, f);                                                                              \
        ADD_PRODUCTS(bf, b, f);                                                                              \
        ADD_PRODUCTS(ag, a, g);                                                                              \
        ADD_PRODUCTS(bg, b, g);                                                                              \
    }
#else
#define BEGIN_TAPS
#define ADD_TAP(x, w) af += (x)[0] * (w)[0], bf += (x)[1] * (w)[0], ag += (x)[0] * (w)[1], bg += (x)[1] * (w)[1]
#define ADD_TWO_TAPS(x, w) ADD_TAP(x, w), ADD_TAP(x + 2, w + 2)
#endif

#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__OPTIMIZE_SIZE__)
#define UNROLLED _Pragma("GCC unroll 4")
#else
#define UNROLLED
#endif

typedef struct {
    int32_t length;    /* of both patches */
    int32_t starts[2]; /* what the sums of a and b begin with, to make up for WEIGHT_ZERO */
    int32_t place, has_b;
} Pair;

/* Writes every second byte of `patch`, and returns their total. */
static int32_t gather(const Step *step, int32_t row, int32_t column, uint8_t *patch)
{
    const Window *kernel = &step->kernel;
    const int32_t channels = step->input.channels, edge = step->input.width * channels;
    const int32_t span = kernel->width * channels, taps = kernel->height * span;
    const int32_t top = row * kernel->stride - kernel->padding;
    const int32_t left = (column * kernel->stride - kernel->padding) * channels;
    const int32_t first_row = higher(top, 0), end_row = lower(top + kernel->height, step->input.height);
    const int32_t first = higher(left, 0), count = lower(left + span, edge) - first;
    const int32_t padded = taps - count * (end_row - first_row), zero = step->input_zero, mask = step->row_mask;
    const uint8_t *inputs = arena + step->input_start + first;
    int32_t total = padded * zero;
    if (padded) {
        UNROLLED for (int32_t at = 0; at < taps; at++) patch[2 * at] = (uint8_t)zero;
    }
    for (int32_t y = first_row, at = (y - top) * span + first - left; y < end_row; y++, at += span) {
        const uint8_t *x = inputs + (y & mask) * edge, *const end = x + count;
        uint8_t *to = patch + 2 * at;
        UNROLLED do {
            total += *to = *x++;
            to += 2;
        } while (x != end);
    }
    return total;
}

/* Takes the pair through one position of its pool windows. The highest sums so far wait in `highest`. */
static void run_filters(Run *run, const Step *step, const Pair *pair, int is_first, int is_last)
{
    const uint8_t *w = step->weights, *const patches = arena + step->patches_start;
    const int32_t filters = step->output.channels;
    for (int32_t filter = 0; filter < filters; filter += 2) {
        const uint8_t *x = patches, *const end = w + pair->length;
        int32_t af = pair->starts[0], bf = pair->starts[1], ag = af, bg = bf;
        BEGIN_TAPS;
        UNROLLED do {
            ADD_TWO_TAPS(x, w);
            ADD_TWO_TAPS(x + 4, w + 4);
            x += 8, w += 8;
        } while (w != end);
        if (!is_first) {
            const int32_t *kept = highest + 2 * filter;
            af = higher(af, kept[0]), bf = higher(bf, kept[1]), ag = higher(ag, kept[2]), bg = higher(bg, kept[3]);
        }
        if (!is_last) {
            int32_t *kept = highest + 2 * filter;
            kept[0] = af, kept[1] = bf, kept[2] = ag, kept[3] = bg;
            continue;
        }
        for (int32_t each = 0; each <= pair->has_b; each++, af = bf, ag = bg) {
            finish(run, step, pair->place + each, filter, af);
            if (filter + 1 < filters) finish(run, step, pair->place + each, filter + 1, ag);
        }
    }
}

static void run_products(Run *run, const Step *step)
{
    const int32_t taps = step->kernel.height * step->kernel.width * step->input.channels;
    const int32_t count = step->output.height * step->output.width, side = step->pool.height;
    int32_t row = 0, column = 0, rows[2], columns[2];
    Pair pair;
    pair.length = 2 * ((taps + 3) & ~3);
    pair.starts[1] = -0x7fffffff; /* with no b, the sums of stale bytes must still not overflow */
    for (pair.place = 0; pair.place < count; pair.place += 2) {
        pair.has_b = pair.place + 1 < count;
        for (int32_t each = 0; each <= pair.has_b; each++) {
            read_ahead(run, step, row);
            rows[each] = row * step->pool.stride, columns[each] = column * step->pool.stride;
            if (++column == step->output.width) row++, column = 0;
        }
        for (int32_t y = 0; y < side; y++) {
            for (int32_t x = 0; x < side; x++) {
                for (int32_t each = 0; each <= pair.has_b; each++) {
                    uint8_t *patch = arena + step->patches_start + each;
                    pair.starts[each] = -WEIGHT_ZERO * gather(step, rows[each] + y, columns[each] + x, patch);
                }
                run_filters(run, step, &pair, y + x == 0, y + x == 2 * side - 2);
            }
        }
    }
}
