/* Files and text go through semihosting: the emulator, or a debugger, does the work on its host. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

int open_file(const char *name);
int read_bytes(int file, void *bytes, uint32_t count); /* 1 if there were so many */
void print(const char *text);
void print_number(int32_t number);

uint32_t ticks(void); /* of SysTick, since the start */

/* Fills the free stack with a pattern, so that `stack_used` can tell how far later calls have reached. */
uint32_t *paint_stack(void);
uint32_t stack_used(const uint32_t *mark);

#endif
