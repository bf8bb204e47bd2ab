/* Named counters from threads and forks. With a socket as its argument it attaches half-way. */
#include <pthread.h>
#include <shmprof.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, CHILDREN = 3, EACH = 200000 };

static struct shmprof_counter *requests;
static struct shmprof_histogram *sizes;

static void *serve(void *unused) {
    for (int i = 0; i < EACH; i++) {
        shmprof_counter_add(requests, 1 + i % 2);
        shmprof_histogram_observe(sizes, i % 4 * 0.75);
    }
    return unused;
}

int main(int count, char **arguments) {
    struct shmprof_counter *bad, *again;
    int opened = shmprof_counter_open(&requests, "requests", "route=/a\\,b,code=200");
    shmprof_histogram_open(&sizes, "sizes", NULL, (double[]){0.75, 2}, 2);
    shmprof_counter_open(&again, "requests", "code=200,route=/a\\,b");
    int invalid = shmprof_counter_open(&bad, "no spaces", NULL);
    printf("%d %d %d %d\n", opened, again == requests, invalid, shmprof_counter_add(bad, 1));
    fflush(stdout);

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, serve, NULL);
    if (count > 1 && shmprof_attach(arguments[1]) != 0)
        return 1;
    for (int i = 0; i < CHILDREN; i++) {
        if (fork() == 0) {
            serve(NULL);
            _exit(0);
        }
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    while (wait(NULL) > 0)
        continue;
    return raise(SIGKILL);
}
