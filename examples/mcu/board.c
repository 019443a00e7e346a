/* Starting a Cortex-M0, and talking to the host. */
#include "board.h"

#include <string.h>

enum { OPEN = 0x01, WRITE_TEXT = 0x04, READ = 0x06, EXIT = 0x18 }; /* ARM's semihosting calls */
enum { READ_BINARY = 1, SUCCESS = 0x20026, FAILURE = 0x20023 };
#define PAINT 0xa5c3e187u

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[]; /* from microbit.ld */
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
    host(EXIT, (void *)(main() == 0 ? SUCCESS : FAILURE));
}

static void fault(void)
{
    print("the processor faulted\n");
    host(EXIT, (void *)FAILURE);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};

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

void print_number(uint32_t number)
{
    const char digit[] = {(char)('0' + number % 10), 0};
    if (number >= 10) print_number(number / 10);
    print(digit);
}

uint32_t *paint_stack(void)
{
    uint32_t *mark;
    __asm__ volatile("mov %0, sp" : "=r"(mark));
    for (volatile uint32_t *word = bss_end; word < mark; word++) *word = PAINT;
    return mark;
}

uint32_t stack_used(const uint32_t *mark)
{
    const uint32_t *word = bss_end;
    while (word < mark && *word == PAINT) word++;
    return (uint32_t)(stack_top - word) * sizeof *word;
}
