/* Classifies the digits of an IDX file. On a real board, the pixels would come from a sensor. */
#include <stddef.h>

#include "board.h"
#include "digits_api.h"

static uint8_t pixels[DIGITS_INPUT_CHANNELS * DIGITS_INPUT_HEIGHT * DIGITS_INPUT_WIDTH];

int main(void)
{
    const int images = open_file(IMAGES), labels = open_file(LABELS);
    uint32_t count = 0, right = 0;
    uint8_t label;
    /* The headers of the two files take 16 and 8 bytes. */
    if (!read_bytes(images, pixels, 16) || !read_bytes(labels, pixels, 8)) {
        print("cannot read " IMAGES " and " LABELS "\n");
        return 1;
    }
    uint32_t *mark = paint_stack();
    while (read_bytes(images, pixels, sizeof pixels) && read_bytes(labels, &label, 1)) {
        const int answer = digits_classify(pixels, NULL);
        right += answer == label;
        print(digits_class_names[answer]);
        print(++count % 50 ? " " : "\n");
    }
    const uint32_t stack = stack_used(mark);
    print("\nRight: ");
    print_number(right);
    print(" of ");
    print_number(count);
    print("\nStack: ");
    print_number(stack);
    print(" bytes\n");
    const int passed = digits_self_test();
    print(passed ? "Self-test: passed\n" : "Self-test: FAILED\n");
    return !passed;
}
