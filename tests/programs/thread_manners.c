/* What a thread can tell about how it was started and how it ends. The output must be the same
 * with lanes as without. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static pthread_key_t key;

__attribute__((noinline)) void toil(void) {
    __asm__ volatile("");
}

static void print_mask(const char *who) {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    printf("%s blocks", who);
    for (int number = 1; number <= 64; number++)
        if (sigismember(&mask, number) == 1)
            printf(" %d", number);
    printf("\n");
}

static void *tell_mask(void *who) {
    print_mask(who);
    return who;
}

static void cleaned_up(void *what) {
    printf("cleaned up after %s\n", (char *)what);
}

static void *leave(void *how) {
    pthread_cleanup_push(cleaned_up, how);
    if (*(char *)how == 'e')
        pthread_exit(how);
    pthread_cancel(pthread_self());
    pthread_testcancel();
    pthread_cleanup_pop(0);
    return NULL;
}

static void at_thread_exit(void *unused) {
    for (int i = 0; i < 100000; i++)
        toil();
}

static void *only_at_exit(void *value) {
    pthread_setspecific(key, value);
    return NULL;
}

static void *outcome(const pthread_attr_t *attributes, void *(*routine)(void *), void *argument) {
    pthread_t thread;
    void *result = NULL;
    int error = pthread_create(&thread, attributes, routine, argument);
    if (!error)
        pthread_join(thread, &result);
    printf("created with %d\n", error);
    return result;
}

int main(void) {
    sigset_t mask;
    pthread_attr_t attributes;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    puts(outcome(NULL, tell_mask, "an heir"));
    sigaddset(&mask, SIGTERM);
    sigdelset(&mask, SIGUSR1);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &mask);
    puts(outcome(&attributes, tell_mask, "one with its own mask"));
    pthread_attr_setstacksize(&attributes, (size_t)1 << 50);
    for (int i = 0; i < 200; i++)
        outcome(&attributes, tell_mask, "one that cannot start");
    print_mask("the creator");
    puts(outcome(NULL, leave, "exit"));
    printf("%d\n", outcome(NULL, leave, "cancel") == PTHREAD_CANCELED);

    /* Each thread starts while the one before is in its destructor. */
    pthread_t threads[50];
    pthread_key_create(&key, at_thread_exit);
    for (int i = 0; i < 50; i++)
        pthread_create(&threads[i], NULL, only_at_exit, &key);
    for (int i = 0; i < 50; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
