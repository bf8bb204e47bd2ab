// Starts four threads in the way that argv[1] names. Each makes a million calls to `toil`, and then
// prints its GS base while all are still running.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <thread>

static const int THREADS = 4;
static pthread_barrier_t gate;

extern "C" {
// From thread_library.c, which is not instrumented.
__attribute__((weak)) void run_in_threads(int count, void *(*routine)(void *));

__attribute__((noinline)) void toil() {
    __asm__ volatile("");
}
}

static void *work(void *) {
    long base = 0;
    pthread_barrier_wait(&gate);
    for (int i = 0; i < 1000000; i++)
        toil();
    syscall(SYS_arch_prctl, 0x1004, &base);
    printf("%ld\n", base);
    pthread_barrier_wait(&gate);
    return nullptr;
}

static int work_for_c11(void *) {
    work(nullptr);
    return 7;
}

int main(int, char **argv) {
    std::string way = argv[1];
    pthread_barrier_init(&gate, nullptr, THREADS);
    if (way == "std") {
        std::thread threads[THREADS];
        for (auto &thread : threads)
            thread = std::thread(work, nullptr);
        for (auto &thread : threads)
            thread.join();
    } else if (way == "c11") {
        thrd_t threads[THREADS];
        int result = 0;
        for (auto &thread : threads)
            thrd_create(&thread, work_for_c11, nullptr);
        for (auto &thread : threads)
            thrd_join(thread, &result);
        return result != 7;
    } else if (way == "openmp") {
#pragma omp parallel num_threads(THREADS)
        work(nullptr);
    } else if (way == "library") {
        run_in_threads(THREADS, work);
    } else if (way == "next") {
        auto create =
            reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
        pthread_t threads[THREADS];
        for (auto &thread : threads)
            create(&thread, nullptr, work, nullptr);
        for (auto &thread : threads)
            pthread_join(thread, nullptr);
    }
}
