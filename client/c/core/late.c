#include "core/late.h"

#include <pthread.h>
#include <signal.h>

#include "core/attach.h"
#include "core/log.h"
#include "core/process.h"
#include "core/text.h"

/* Before 2.34, glibc has these in libpthread, which the program may not link. */
#pragma weak pthread_create
#pragma weak pthread_join
#pragma weak pthread_key_create
#pragma weak pthread_key_delete
#pragma weak pthread_setspecific

static struct shmprof_process *waiting; /* set if this copy is the waiter */
static struct sigaction previous_action;
static void *named_mapping;
static bool signalled;
static pthread_t thread;
static pthread_key_t main_thread_key;
static bool has_thread, has_key;
static uint32_t stopping;

static void attach_unless_attached(struct shmprof_process *process) {
    if (load_relaxed(&process->status) != 0)
        shmprof_attach_from_env(process);
}

static void on_signal(UNUSED int number) {
    struct shmprof_process *process = shmprof_process_get();
    if (!process)
        return;
    store_release(&signalled, true); /* pairs with the load in retry */
    set_bits(&process->signal_pending, 1);
    if (shmprof_mutex_try(&process->signal_lock)) {
        store_release(&process->signal_pending, 0); /* pairs with shmprof_late_release */
        attach_unless_attached(process);
        shmprof_mutex_give(&process->signal_lock);
    }
    shmprof_process_put();
}

/* A fork holds our lock while it waits for malloc's, and the signal handler may have interrupted
 * malloc. To avoid that deadlock, `signal_lock` admits only one of the two. A signal that finds it
 * taken sets `signal_pending`, and shmprof_late_release sends the signal again. */
void shmprof_late_hold(struct shmprof_process *process) {
    if (process->signal)
        shmprof_mutex_take(&process->signal_lock);
}

void shmprof_late_release(struct shmprof_process *process, bool is_child) {
    if (!process->signal)
        return;
    shmprof_mutex_give(&process->signal_lock);
    if (__atomic_exchange_n(&process->signal_pending, 0, __ATOMIC_SEQ_CST) && !is_child)
        sys(kill, sys(getpid, 0), process->signal);
}

/* `shmprof attach` looks for this mapping's name in /proc/PID/maps. The environment would not do:
 * programs overwrite it, and pass it on to others that the signal would kill. */
static void *map_signal_name(const struct shmprof_process *process) {
    char name[32] = "shmprof-signal-";
    shmprof_append_number(name, sizeof name, (uint64_t)process->signal);
    long fd = sys(memfd_create, name, MFD_CLOEXEC);
    long at = sys(mmap, 0, process->page_size, PROT_NONE, MAP_PRIVATE, fd, 0);
    sys_close((int)fd);
    return at < 0 ? NULL : (void *)at;
}

static void install_handler(const struct shmprof_process *process) {
    static struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    /* Block other signals, whose handlers could fork while ours holds `signal_lock`. */
    copy_bytes(&action.sa_mask, &(uint64_t){BLOCKABLE_SIGNALS}, sizeof(uint64_t));
    if (sigaction(process->signal, &action, &previous_action) == 0) {
        named_mapping = map_signal_name(process);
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
        sys(futex, &stopping, FUTEX_WAIT_PRIVATE, 0, MILLISECONDS(interval));
        if (should_retry(process) && (!process->signal || load_acquire(&signalled)))
            attach_unless_attached(process);
    }
    return NULL;
}

static void stop_thread(UNUSED void *unused) {
    store_release(&stopping, 1); /* pairs with the load in should_retry */
    sys(futex, &stopping, FUTEX_WAKE_PRIVATE, 1);
}

static void start_thread(struct shmprof_process *process) {
    has_thread = false;
    if (!should_retry(process))
        return;
    /* The thread inherits a full mask, so that it never takes a signal meant for the program. */
    uint64_t before = sys_block_signals(BLOCKABLE_SIGNALS);
    process->has_retried = true;
    has_thread = pthread_create && pthread_create(&thread, NULL, retry, process) == 0;
    sys_restore_signals(before);
    if (!has_thread) {
        shmprof_log(process, "cannot start a thread for SHMPROF_RETRY: link with -pthread");
        return;
    }
    /* If the main thread calls pthread_exit, our thread must stop or the program never ends. */
    has_key = has_key || pthread_key_create(&main_thread_key, stop_thread) == 0;
    if (has_key && sys(gettid, 0) == sys(getpid, 0))
        pthread_setspecific(main_thread_key, process);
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
    /* While other copies remain, the user may still send the signal, so it must not kill. */
    if (load_relaxed(&process->copies) > 1 && previous_action.sa_handler == SIG_DFL)
        previous_action.sa_handler = SIG_IGN;
    struct sigaction current;
    if (process->signal && sigaction(process->signal, NULL, &current) == 0 &&
        current.sa_handler == on_signal)
        sigaction(process->signal, &previous_action, NULL);
    sys_free(named_mapping, process->page_size);
    if (has_thread) {
        stop_thread(NULL);
        pthread_join(thread, NULL);
    }
    if (has_key)
        pthread_key_delete(main_thread_key);
    store_release(&process->waiter, NULL); /* pairs with shmprof_late_init */
}
