// Enough of CUDA C++ to run our kernels under ThreadSanitizer: a system thread for each of theirs, with
// all blocks at once. Only barriers and fenced atomics order anything.

#include <algorithm>
#include <cstdlib>
#include <math.h>
#include <pthread.h>
#include <utility>
#include <vector>

#define __global__
#define __device__ static inline
#define __launch_bounds__(threads)
using std::max;
using std::min;

static thread_local struct { unsigned x; } threadIdx, blockIdx, gridDim;

namespace host {

constexpr unsigned most_blocks = 512;
static pthread_barrier_t barriers[most_blocks];
static thread_local bool fenced;  // ThreadSanitizer knows no fences, so one strengthens the next atomic

template <typename... Types, size_t... Places>
static int launch(void (*kernel)(Types...), unsigned blocks, unsigned threads, bool, void** arguments,
                  std::index_sequence<Places...>) {
    struct Thread { void (*kernel)(Types...); void** arguments; unsigned thread, block, blocks; pthread_t id; };
    auto body = [](void* given) -> void* {
        Thread& own = *static_cast<Thread*>(given);
        threadIdx.x = own.thread, blockIdx.x = own.block, gridDim.x = own.blocks;
        own.kernel(*static_cast<Types*>(own.arguments[Places])...);
        return nullptr;
    };
    if (blocks > most_blocks) abort();
    for (unsigned block = 0; block < blocks; block++) pthread_barrier_init(&barriers[block], nullptr, threads);
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 1 << 18);
    std::vector<Thread> all(blocks * threads);
    for (unsigned n = 0; n < all.size(); n++) {
        all[n] = {kernel, arguments, n % threads, n / threads, blocks};
        if (pthread_create(&all[n].id, &small_stack, body, &all[n])) abort();
    }
    for (Thread& each : all) pthread_join(each.id, nullptr);
    for (unsigned block = 0; block < blocks; block++) pthread_barrier_destroy(&barriers[block]);
    return 1;
}

}  // namespace host

static unsigned atomicInc(unsigned* address, unsigned limit) {
    int order = host::fenced ? __ATOMIC_ACQ_REL : __ATOMIC_RELAXED;
    unsigned old = __atomic_load_n(address, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(address, &old, old >= limit ? 0 : old + 1, false, order, __ATOMIC_RELAXED)) {}
    return old;
}

#define __syncthreads() pthread_barrier_wait(&host::barriers[blockIdx.x])
#define __threadfence() host::fenced = true
