// Enough of CUDA C++ to run our kernels on one host thread. A block's threads are fibers that take turns
// between barriers. Launches alternate the order of blocks and threads, so a race changes the result.

#include <algorithm>
#include <csetjmp>
#include <functional>
#include <math.h>
#include <ucontext.h>
#include <utility>

#define __global__
#define __device__
#define __shared__ static __attribute__((section("shared_memory")))
#define __launch_bounds__(...)
using std::max;
using std::min;

extern char __start_shared_memory[], __stop_shared_memory[];  // set by the linker
static struct { unsigned x; } threadIdx, blockIdx, gridDim;

namespace host {

// makecontext gives each fiber its stack; _longjmp switches between them without a system call.
static struct Fiber { jmp_buf place; bool made; alignas(64) char stack[16384]; } fibers[1024], *running;
static jmp_buf scheduler;
static std::function<void()> body;
static int stopped_at;  // the line of the barrier, or 0 at the end of the kernel
static bool diverged;

__attribute__((noinline)) static void stop(int line) {
    if (!running) { diverged = true; return; }
    stopped_at = line;
    if (!_setjmp(running->place)) _longjmp(scheduler, 1);
}

static void fiber_main() { for (;;) { body(); stop(0); } }

__attribute__((noinline)) static int resume(unsigned thread) {
    threadIdx.x = thread;
    running = &fibers[thread];
    if (!_setjmp(scheduler)) {
        if (running->made) _longjmp(running->place, 1);
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = running->stack;
        context.uc_stack.ss_size = sizeof running->stack;
        makecontext(&context, fiber_main, 0);
        running->made = true;
        setcontext(&context);
    }
    running = nullptr;
    return stopped_at;
}

static void run_block(unsigned threads, bool backwards) {
    auto nth = [&](unsigned n) { return backwards ? threads - 1 - n : n; };
    std::fill(__start_shared_memory, __stop_shared_memory, -1);  // NaN
    int line = resume(nth(0));
    if (!line) {  // no barriers, so the other threads need no fibers
        for (unsigned n = 1; n < threads; n++) { threadIdx.x = nth(n); body(); }
        return;
    }
    for (;;) {
        for (unsigned n = 1; n < threads; n++) diverged |= resume(nth(n)) != line;
        if (!line || diverged) return;
        line = resume(nth(0));
    }
}

template <typename... Types, size_t... Places>
static int launch(void (*kernel)(Types...), unsigned blocks, unsigned threads, bool backwards,
                  void** arguments, std::index_sequence<Places...>) {
    body = [=] { kernel(*static_cast<Types*>(arguments[Places])...); };
    gridDim.x = blocks;
    diverged = false;
    for (unsigned n = 0; n < blocks && !diverged; n++) {
        blockIdx.x = backwards ? blocks - 1 - n : n;
        run_block(threads, backwards);
    }
    if (diverged) for (Fiber& fiber : fibers) fiber.made = false;
    return !diverged;
}

}  // namespace host

#define __syncthreads() host::stop(__LINE__)
