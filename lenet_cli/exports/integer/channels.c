/* A step in which each channel keeps to itself: a depthwise convolution, whose weights are [tap][channel];
 * an average, which is one without weights; a max-pool; or, with a window of 1x1, only a rescaling.
 */
static void run_channels(Run *run, const Step *step)
{
    const int takes_highest = step->pool.height > 1 || step->pool.stride > 1;
    const Window *window = takes_highest ? &step->pool : &step->kernel;
    const int32_t channels = step->input.channels, zero = step->input_zero;
    for (int32_t row = 0, place = 0; row < step->output.height; row++) {
        const int32_t top = row * window->stride - window->padding;
        const int32_t bottom = lower(top + window->height, step->input.height);
        read_ahead(run, step, row);
        for (int32_t column = 0; column < step->output.width; column++, place++) {
            const int32_t left = column * window->stride - window->padding;
            const int32_t first = higher(left, 0) * channels;
            const int32_t end = lower(left + window->width, step->input.width) * channels;
            for (int32_t channel = 0; channel < channels; channel++) {
                int32_t sum = takes_highest ? -zero : 0;
                for (int32_t y = higher(top, 0); y < bottom; y++) {
                    const uint8_t *inputs = input_row(step, y) + channel;
                    const int32_t taps = ((y - top) * window->width - left) * channels + channel;
                    for (int32_t at = first; at < end; at += channels) {
                        const int32_t value = inputs[at] - zero;
                        if (step->weights) sum += value * (step->weights[taps + at] - WEIGHT_ZERO);
                        else if (!takes_highest) sum += value;
                        else if (value > sum) sum = value;
                    }
                }
                finish(run, step, place, channel, sum);
            }
        }
    }
}
