/* Classifies the digits of an IDX file. On a real board, the pixels would come from a sensor. */
#include <stddef.h>

#include "board.h"
#include "digits_api.h"

static uint8_t pixels[DIGITS_INPUT_CHANNELS * DIGITS_INPUT_HEIGHT * DIGITS_INPUT_WIDTH];

/* An IDX file begins with its kind, its count and its sides, each with the high byte first. */
enum { IDX_LABELS = 0x801, IDX_IMAGES = 0x803 };

static uint32_t read_number(int file)
{
    uint8_t bytes[4] = {0};
    read_bytes(file, bytes, sizeof bytes);
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

int main(void)
{
    const int images = open_file(IMAGES), labels = open_file(LABELS);
    uint32_t count = 0, right = 0;
    uint8_t label;
    if (read_number(images) != IDX_IMAGES || read_number(labels) != IDX_LABELS ||
        read_number(images) != read_number(labels) || read_number(images) != DIGITS_INPUT_HEIGHT ||
        read_number(images) != DIGITS_INPUT_WIDTH || DIGITS_INPUT_CHANNELS != 1) {
        print("cannot use " IMAGES " and " LABELS "; give IMAGES and LABELS the whole paths of IDX files "
              "that are not compressed, and have the network's size\n");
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
