/* Classifies the images in the file that run.py writes. On a real board, they would come from a sensor.
 * With FRAME_WIDTH and FRAME_HEIGHT, they are a camera's frames in RGB565.
 */
#include "board.h"
#include "network_api.h"

#ifdef FRAME_WIDTH
static uint8_t image[2 * FRAME_WIDTH * FRAME_HEIGHT];
#define CLASSIFY(scores) network_classify_frame(image, FRAME_WIDTH, FRAME_HEIGHT, NETWORK_RGB565, scores)
#else
static uint8_t image[NETWORK_INPUT_CHANNELS * NETWORK_INPUT_HEIGHT * NETWORK_INPUT_WIDTH];
#define CLASSIFY(scores) network_classify(image, scores)
#endif

int main(void)
{
    static int32_t scores[NETWORK_CLASSES];
    const int file = open_file("images");
    while (read_bytes(file, image, sizeof image)) {
        const uint32_t *mark = paint_stack(), start = ticks();
        const int answer = CLASSIFY(scores);
        const uint32_t taken = ticks() - start, stack = stack_used(mark);
        print_number((int32_t)taken);
        print_number((int32_t)stack);
        print_number(answer);
        for (int each = 0; each < NETWORK_CLASSES; each++) print_number(scores[each]);
        print("\n");
    }
    return !network_self_test();
}
