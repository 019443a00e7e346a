/* Starting a Cortex-M, and talking to the host. */
#include "board.h"

#include <string.h>

enum { OPEN = 0x01, WRITE_TEXT = 0x04, READ = 0x06, EXIT = 0x18 }; /* ARM's semihosting calls */
enum { READ_BINARY = 1, SUCCESS = 0x20026, FAILURE = 0x20023 };
enum { CONTROL, RELOAD, CURRENT, RUN_AND_INTERRUPT = 7, TURN = 1 << 24 };
#define SYSTICK ((volatile uint32_t *)0xe000e010)
#define PAINT 0xa5c3e187u
#define PAINTED_WORDS 1024

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[]; /* from board.ld */
int main(void);

static int host(int call, const void *argument)
{
    register int r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

void reset(void)
{
    const uint32_t *from = data_image;
    for (uint32_t *word = data_start; word < bss_end; word++) *word = word < data_end ? *from++ : 0;
    SYSTICK[RELOAD] = TURN - 1;
    SYSTICK[CONTROL] = RUN_AND_INTERRUPT;
    host(EXIT, (void *)(main() == 0 ? SUCCESS : FAILURE));
}

static void fault(void)
{
    print("the processor faulted\n");
    host(EXIT, (void *)FAILURE);
}

static volatile uint32_t turns;

static void count_turn(void)
{
    turns++;
}

uint32_t ticks(void)
{
    return turns * TURN + (TURN - SYSTICK[CURRENT]) % TURN;
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void), (*others[11])(void), (*systick)(void);
} vectors = {stack_top, reset, fault, fault, {0}, count_turn};

int open_file(const char *name)
{
    const uintptr_t arguments[] = {(uintptr_t)name, READ_BINARY, strlen(name)};
    return host(OPEN, arguments);
}

int read_bytes(int file, void *bytes, uint32_t count)
{
    const uintptr_t arguments[] = {(uintptr_t)file, (uintptr_t)bytes, count};
    return host(READ, arguments) == 0;
}

void print(const char *text)
{
    host(WRITE_TEXT, text);
}

void print_number(int32_t number)
{
    char text[13] = {[11] = ' '}, *first = text + 11;
    for (uint32_t rest = number < 0 ? -(uint32_t)number : (uint32_t)number; rest || *first == ' '; rest /= 10)
        *--first = (char)('0' + rest % 10);
    if (number < 0) *--first = '-';
    print(first);
}

uint32_t *paint_stack(void)
{
    uint32_t *mark;
    __asm__ volatile("mov %0, sp" : "=r"(mark));
    for (volatile uint32_t *word = mark - PAINTED_WORDS; word < mark; word++) *word = PAINT;
    return mark;
}

uint32_t stack_used(const uint32_t *mark)
{
    const uint32_t *word = mark - PAINTED_WORDS;
    while (word < mark && *word == PAINT) word++;
    return (uint32_t)(mark - word) * sizeof *word;
}
