/* Things that programs do, and that could hang or crash beside libshmprof. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef AT_EXIT
__attribute__((destructor)) static void load_at_exit(void) {
    dlclose(dlopen(getenv("FIRST"), RTLD_NOW));
    dlclose(dlopen(getenv("SECOND"), RTLD_NOW));
    puts("done");
}
#else
static void *allocate(void *unused) {
    for (;;) {
        void *volatile memory = malloc(100000);
        free(memory);
    }
    return unused;
}

static void *keep_signalling(void *thread) {
    while (pthread_kill(*(pthread_t *)thread, SIGUSR2) == 0)
        usleep(50);
    return NULL;
}

static int in_child(int (*action)(gid_t)) {
    int status = 1;
    pid_t child = fork();
    if (child == 0)
        _exit(action && action(getgid()));
    waitpid(child, &status, 0);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 2 || !strcmp(argv[1], "pthread_exit"))
        pthread_exit(NULL);
    if (!strcmp(argv[1], "setgid"))
        return in_child(setgid);
    static pthread_t allocator, signaller;
    pthread_create(&allocator, NULL, allocate, NULL);
    pthread_create(&signaller, NULL, keep_signalling, &allocator);
    for (int i = 0; i < 300; i++)
        if (in_child(NULL))
            _exit(1);
    _exit(0);
}
#endif
