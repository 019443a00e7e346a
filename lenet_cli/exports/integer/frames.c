/* A camera's frame is resized a row at a time. Each pixel is the mean of the area that it covers. */
typedef struct {
    int32_t from, taken; /* the part of the frame's side that is used, */
    int32_t to, given;   /* and the part of the image's that it becomes */
} Span;

typedef struct {
    const uint8_t *bytes;
    int32_t width, format;
    Span down, across;
} Frame;

/* Crops or pads one side, if it is too long or too short for the proportions of the other. */
static Span span_of(int32_t side, int32_t wanted, int32_t other_side, int32_t other_wanted)
{
    int32_t taken = FIT == CROP ? (2 * wanted * other_side + other_wanted) / (2 * other_wanted) : side;
    int32_t given = FIT == PAD ? (2 * side * other_wanted + other_side) / (2 * other_side) : wanted;
    taken = higher(1, lower(taken, side)), given = higher(1, lower(given, wanted));
    const Span span = {(side - taken) / 2, taken, (wanted - given) / 2, given};
    return span;
}

/* How much of the frame's pixel `from` lies under the image's pixel `to`. Each of those is `taken` long. */
static int32_t overlap(const Span *span, int32_t from, int32_t to)
{
    const int32_t gap = from * span->given - to * span->taken;
    return lower(gap + span->given, span->taken) - higher(gap, 0);
}

static void add_pixel(const Frame *frame, int32_t place, uint32_t share, uint32_t *sums)
{
    const int32_t step = frame->format == RGB888, is_big = frame->format == RGB565_BIG_ENDIAN;
    const uint8_t *at = frame->bytes + place * (frame->format == GREY ? 1 : 2 + step);
    if (frame->format == GREY || frame->format == RGB888) {
        sums[0] += share * at[0], sums[1] += share * at[step], sums[2] += share * at[2 * step];
    } else { /* 33 / 4 and 65 / 16 take 5 and 6 bits to 8 */
        const uint32_t word = (uint32_t)at[!is_big] << 8 | at[is_big];
        sums[0] += share * ((word >> 11) * 33 >> 2), sums[1] += share * ((word >> 5 & 63) * 65 >> 4);
        sums[2] += share * ((word & 31) * 33 >> 2);
    }
}

static void read_frame(const void *image, int32_t y, uint8_t *row)
{
    const Frame *frame = (const Frame *)image;
    const Span *down = &frame->down, *across = &frame->across;
    const uint32_t area = (uint32_t)(down->taken * across->taken);
    memset(row, 0, WIDTH * CHANNELS);
    if ((y -= down->to) < 0 || y >= down->given) return;
    row += across->to * CHANNELS;
    for (int32_t x = 0; x < across->given; x++) {
        const int32_t top = y * down->taken / down->given, left = x * across->taken / across->given;
        uint32_t sums[3] = {area / 2, area / 2, area / 2};
        for (int32_t j = top, high; (high = overlap(down, j, y)) > 0; j++)
            for (int32_t i = left, wide; (wide = overlap(across, i, x)) > 0; i++)
                add_pixel(frame, (down->from + j) * frame->width + across->from + i, (uint32_t)(high * wide), sums);
        const uint32_t red = sums[0] / area, green = sums[1] / area, blue = sums[2] / area;
        if (CHANNELS == 1) *row++ = (uint8_t)((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
        else *row++ = (uint8_t)red, *row++ = (uint8_t)green, *row++ = (uint8_t)blue;
    }
}
