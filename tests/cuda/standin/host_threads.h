// Enough of CUDA C++ to run our kernels under ThreadSanitizer: a system thread for each of theirs, with
// all blocks at once. Only barriers order anything.

#include <algorithm>
#include <cstdlib>
#include <math.h>
#include <pthread.h>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __launch_bounds__(...)
using std::max;
using std::min;

static thread_local struct { unsigned x; } threadIdx, blockIdx, gridDim;

namespace host {

constexpr unsigned most_blocks = 512;
static pthread_barrier_t barriers[most_blocks];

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

#define __syncthreads() pthread_barrier_wait(&host::barriers[blockIdx.x])
