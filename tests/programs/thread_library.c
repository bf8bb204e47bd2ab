/* A library that knows nothing of shmprof, and starts threads: when it is asked to, and with
 * -DEAGER also in its constructor and in each forked child. */
#include <pthread.h>

void run_in_threads(int count, void *(*routine)(void *)) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, routine, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

#ifdef EAGER
void toil(void);

static pthread_barrier_t gate;
static int threads_next = 2;

static void *work(void *unused) {
    pthread_barrier_wait(&gate);
    for (int i = 0; i < 100000; i++)
        toil();
    return unused;
}

/* More each time, so that the child needs lanes that its parent never had. */
static void run_more_threads(void) {
    pthread_barrier_init(&gate, NULL, threads_next);
    run_in_threads(threads_next, work);
    threads_next *= 2;
}

__attribute__((constructor)) static void start(void) {
    pthread_atfork(NULL, NULL, run_more_threads);
    run_more_threads();
}
#endif
