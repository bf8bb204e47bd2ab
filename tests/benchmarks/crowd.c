/* argv[1] threads at once each call every function. Then it prints a line, and waits. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

void run_all(int v);

static pthread_barrier_t gate;

static void *work(void *seed) {
    pthread_barrier_wait(&gate);
    run_all((int)(long)seed);
    return NULL;
}

int main(int argc, char **argv) {
    int count = argc > 1 ? atoi(argv[1]) : 1;
    pthread_t threads[count];
    pthread_barrier_init(&gate, NULL, count);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    dprintf(1, "0\n");
    return getchar() != EOF;
}
