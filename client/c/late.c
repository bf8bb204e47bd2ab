#include "late.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "attach.h"
#include "log.h"
#include "process.h"
#include "text.h"

/* Before 2.34, glibc has these in libpthread, which the program may not link. */
#pragma weak pthread_create
#pragma weak pthread_join

static struct shmprof_process *waiting; /* set if this copy is the waiter */
static struct sigaction previous_action;
static void *marker;
static bool signalled;
static pthread_t thread;
static bool has_thread;
static uint32_t stopping;

static void attach_unless_attached(struct shmprof_process *process) {
    if (load_relaxed(&process->status) != 0)
        shmprof_attach_as_told(process);
}

static void on_signal(int number) {
    (void)number;
    struct shmprof_process *process = shmprof_process_get();
    if (!process)
        return;
    store_release(&signalled, true);
    attach_unless_attached(process);
    shmprof_process_put();
}

/* `shmprof attach` looks for this mapping's name in /proc/PID/maps. The environment would not do:
 * programs overwrite it, and pass it on to others that the signal would kill. */
static void *map_marker(const struct shmprof_process *process) {
    char name[32] = "shmprof-signal-";
    shmprof_append_number(name, sizeof name, (uint64_t)process->signal);
    long fd = sys(memfd_create, name, MFD_CLOEXEC);
    long at = sys(mmap, 0, process->page_size, PROT_NONE, MAP_PRIVATE, fd, 0);
    sys_close((int)fd);
    return at < 0 ? NULL : (void *)at;
}

static void install_handler(const struct shmprof_process *process) {
    static struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    if (sigaction(process->signal, &action, &previous_action) == 0) {
        marker = map_marker(process);
        shmprof_log(process, "will attach on signal %lu", (unsigned long)process->signal);
    }
}

static bool should_retry(const struct shmprof_process *process) {
    return load_relaxed(&process->retry_ms) && load_relaxed(&process->status) != 0 &&
           !load_acquire(&stopping);
}

static void *retry(void *argument) {
    struct shmprof_process *process = argument;
    while (should_retry(process)) {
        long interval = (long)load_relaxed(&process->retry_ms);
        struct timespec timeout = {interval / 1000, interval % 1000 * 1000000};
        sys(futex, &stopping, FUTEX_WAIT_PRIVATE, 0, &timeout);
        if (should_retry(process) && (!process->signal || load_acquire(&signalled)))
            attach_unless_attached(process);
    }
    return NULL;
}

static void start_thread(struct shmprof_process *process) {
    has_thread = false;
    if (!should_retry(process))
        return;
    /* The thread inherits a full mask, so that it never takes a signal meant for the program. */
    uint64_t all = UINT64_MAX, before = 0;
    sys(rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    has_thread = pthread_create && pthread_create(&thread, NULL, retry, process) == 0;
    sys(rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
    if (!has_thread)
        shmprof_log(process, "cannot start a thread for SHMPROF_RETRY: link with -pthread");
}

void shmprof_late_init(struct shmprof_process *process) {
    struct shmprof_module *nobody = NULL;
    if ((!process->signal && !process->retry_ms) ||
        !compare_swap(&process->waiter, &nobody, &shmprof_self))
        return;
    waiting = process;
    if (process->signal)
        install_handler(process);
    start_thread(process);
}

void shmprof_late_resume(void) {
    if (waiting)
        start_thread(waiting);
}

void shmprof_late_deinit(struct shmprof_process *process) {
    if (!waiting)
        return;
    waiting = NULL;
    struct sigaction current;
    if (process->signal && sigaction(process->signal, NULL, &current) == 0 &&
        current.sa_handler == on_signal)
        sigaction(process->signal, &previous_action, NULL);
    sys_free(marker, process->page_size);
    if (has_thread) {
        store_release(&stopping, 1);
        sys(futex, &stopping, FUTEX_WAKE_PRIVATE, 1);
        pthread_join(thread, NULL);
    }
    store_release(&process->waiter, NULL);
}
