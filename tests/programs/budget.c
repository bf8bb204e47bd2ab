/* budget STEP STACK [ARGUMENT]: takes one step on a stack of that many bytes, below which nothing
 * is mapped. Then it prints its address space in kB and its number of descriptors. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <shmprof.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define GUARD (1 << 16)
#define ROOM (1 << 16)

static const char *argument;
static pid_t child = -1;

static void attach(void) {
    shmprof_attach(argument);
}

static void detach(void) {
    shmprof_detach();
}

static void describe(void) {
    shmprof_describe("other", "a=b");
}

static void count(void) {
    struct shmprof_counter *counter;
    shmprof_counter_open(&counter, "requests", "a=b");
    shmprof_counter_add(counter, 1);
}

static void make_child(void) {
    child = fork();
}

static void load(void) {
    if (dlclose(dlopen(argument, RTLD_LAZY)) || !dlopen(argument, RTLD_LAZY))
        _exit(1);
}

static void on_signal(int number) {
    (void)number;
}

static void take_signal(void) {
    raise(SIGUSR2);
}

static void leave(void) {
    exit(0);
}

static void *idle(void *unused) {
    for (;;)
        pause();
    return unused;
}

static int succeeds(pid_t process) {
    int status;
    return waitpid(process, &status, 0) == process && status == 0;
}

/* Each line of input is a number of children to fork before the step. */
static void obey_input(void) {
    for (int children; scanf("%d", &children) == 1; puts("0"), fflush(stdout))
        while (children--)
            if (!(child = fork()) || !succeeds(child))
                _exit(child != 0);
    child = -1;
}

static int report(void) {
    long pages = 0, descriptors = 0;
    FILE *status = fopen("/proc/self/statm", "r");
    if (!status || fscanf(status, "%ld", &pages) != 1 || fclose(status))
        return 1;
    for (int fd = 0; fd < 1024; fd++)
        descriptors += fcntl(fd, F_GETFD) >= 0;
    printf("%ld %ld\n", pages * getpagesize() / 1024, descriptors);
    return 0;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*action)(void);
    } STEPS[] = {{"attach", attach}, {"detach", detach},      {"describe", describe},
                 {"count", count},   {"fork", make_child},    {"dlopen", load},
                 {"exit", leave},    {"signal", take_signal}, {NULL, NULL}};
    argument = argc > 3 ? argv[3] : NULL;
    struct sigaction present;
    if (sigaction(SIGUSR2, NULL, &present) == 0 && present.sa_handler == SIG_DFL)
        signal(SIGUSR2, on_signal);
    pthread_t thread;
    if (getenv("WITH_THREAD"))
        pthread_create(&thread, NULL, idle, NULL);
    if (getenv("WITH_INPUT"))
        obey_input();

    char *memory = mmap(NULL, GUARD + ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + GUARD, ROOM, PROT_READ | PROT_WRITE);
    static ucontext_t small, back;
    getcontext(&small);
    small.uc_stack = (stack_t){.ss_sp = memory + GUARD, .ss_size = atol(argv[2])};
    small.uc_link = &back;
    for (int i = 0; STEPS[i].name; i++)
        if (!strcmp(argv[1], STEPS[i].name))
            makecontext(&small, STEPS[i].action, 0);
    swapcontext(&back, &small);
    return child > 0 && !succeeds(child) ? 1 : report();
}
