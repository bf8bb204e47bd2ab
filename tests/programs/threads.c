/* Four threads count while the main thread follows its arguments: a socket to attach to, "detach"
 * or "fork". Prints how often each thread called. With -DONE_FUNCTION they all call the same. */
#include <pthread.h>
#include <sched.h>
#include <shmprof.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 4

#ifdef __clang__
/* So that a swap takes several chunks. */
__attribute__((used, retain, section("__llvm_prf_cnts"))) static long padding[20000];
#endif

static int stopping;
static struct {
    long calls __attribute__((aligned(64)));
} tallies[THREADS];

/* At -O2 the callee is inlined, and its counter may live in a register for the whole burst. */
#define WORKER(index, callee)                                                                      \
    static void *run##index(void *unused) {                                                        \
        for (long calls = 0; !__atomic_load_n(&stopping, __ATOMIC_RELAXED);) {                     \
            for (int i = 0; i < 1000; i++)                                                         \
                callee();                                                                          \
            __atomic_store_n(&tallies[index].calls, calls += 1000, __ATOMIC_RELAXED);              \
            if (calls % 50000 == 0)                                                                \
                sched_yield();                                                                     \
        }                                                                                          \
        return unused;                                                                             \
    }

void work0(void) {
    __asm__ volatile("");
}
void work1(void) {
    __asm__ volatile("");
}
void work2(void) {
    __asm__ volatile("");
}
void work3(void) {
    __asm__ volatile("");
}

#ifdef ONE_FUNCTION
#define work1 work0
#define work2 work0
#define work3 work0
#endif
WORKER(0, work0)
WORKER(1, work1)
WORKER(2, work2)
WORKER(3, work3)

static void let_all_count(void) {
    for (int i = 0; i < THREADS; i++)
        for (long before = __atomic_load_n(&tallies[i].calls, __ATOMIC_RELAXED);
             __atomic_load_n(&tallies[i].calls, __ATOMIC_RELAXED) == before;)
            sched_yield();
}

static long forks;

void in_child(void) {
    __asm__ volatile("");
}

static void *keep_forking(void *socket) {
    while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED)) {
        int status = 1;
        if (fork() == 0) {
            in_child();
            _exit(shmprof_attach(socket) != 0);
        }
        wait(&status);
        if (status)
            _exit(3);
        forks++;
    }
    return NULL;
}

int main(int argc, char **argv) {
    void *(*runs[])(void *) = {run0, run1, run2, run3};
    pthread_t threads[THREADS + 1];
    int started = 0;
    for (; started < THREADS; started++)
        pthread_create(&threads[started], NULL, runs[started], NULL);
    let_all_count();
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "fork"))
            pthread_create(&threads[started++], NULL, keep_forking, argv[i + 1]);
        else if (strcmp(argv[i], "detach") ? shmprof_attach(argv[i]) : shmprof_detach())
            return 2;
    }
    let_all_count();
    __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
    while (started--)
        pthread_join(threads[started], NULL);
    for (int i = 0; i < THREADS; i++)
        printf("%ld ", tallies[i].calls);
    printf("%ld\n", forks);
    return 0;
}
