/* Calls many targets from one site. A test generates targets.h, with TARGETS functions f0, f1, ...
 *
 * spray late ROUNDS: every target but f0 in turn, and from half-way on f0 for every third call.
 * spray threads THREADS DISTINCT CALLS [SOCKET]: each thread calls f0 and the next others in turn,
 *     at a site of its own if THREADS is negative. With a socket, it attaches meanwhile.
 * Then it prints how often each target ran, and is killed. */
#include <pthread.h>
#include <shmprof.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "targets.h"

#define MAX_THREADS 8
#define SITE(n)                                                                                    \
    __attribute__((noinline)) void site##n(long which) {                                           \
        targets[which]();                                                                          \
    }
SITE(0)
SITE(1)
SITE(2)

static long tally[MAX_THREADS][TARGETS], thread_count, distinct, calls;
static volatile int started, attaching;

static void call(long thread, long which) {
    tally[thread][which]++;
    if (thread_count > 0 || thread == 0)
        site0(which);
    else if (thread == 1)
        site1(which);
    else
        site2(which);
}

static void *work(void *thread) {
    started = 1;
    for (long i = 0; i < calls || attaching; i++)
        call((long)thread, i % 2 ? 1 + i / 2 % (distinct - 1) : 0);
    return NULL;
}

static void run_threads(const char *socket) {
    pthread_t threads[MAX_THREADS];
    attaching = socket != NULL;
    for (long i = 0; i < labs(thread_count); i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    while (!started)
        continue;
    if (socket && (shmprof_attach(socket) || shmprof_describe(NULL, "switched=yes")))
        abort();
    attaching = 0;
    for (long i = 0; i < labs(thread_count); i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv) {
    if (strcmp(argv[1], "late") == 0) {
        for (long i = 0, all = atol(argv[2]) * TARGETS; i < all; i++)
            call(0, i >= all / 2 && i % 3 == 0 ? 0 : 1 + i % (TARGETS - 1));
    } else {
        thread_count = atol(argv[2]), distinct = atol(argv[3]), calls = atol(argv[4]);
        run_threads(argc > 5 ? argv[5] : NULL);
    }
    for (long which = 0; which < TARGETS; which++) {
        long sum = 0;
        for (long thread = 0; thread < MAX_THREADS; thread++)
            sum += tally[thread][which];
        printf("%ld\n", sum);
    }
    fflush(stdout);
    raise(SIGKILL);
}
