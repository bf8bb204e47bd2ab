#include "core/fork.h"

#include <pthread.h>

#include "core/child.h"
#include "core/late.h"
#include "core/lineage.h"
#include "core/pool.h"
#include "core/process.h"
#include "core/swap.h"
#include "core/threads.h"

/* If a copy that knows no maps handles the fork, it makes a claim without the map, and gives the
 * child's entry a key that the daemon has never seen. So each copy notes whether its modules had
 * only the other claim, and puts that key back in the child. */
static void note_map(struct shmprof_module *module) {
    if (module && load_relaxed(&module->has_mapped_claim))
        store_release(&module->forks_with_map, !load_relaxed(&module->has_claim));
}

static void restore_key(struct shmprof_module *module) {
    if (!module || !module->forks_with_map || !module->has_claim)
        return;
    module->has_claim = false;
    if (module->place.entry)
        copy_bytes(module->place.entry->key, module->mapped_claim.key, SHMPROF_KEY_SIZE);
}

/* The lock is held from here until after the fork, so the fork cannot happen in the middle of a
 * swap and no signal handler can count meanwhile. */
static void before_fork(void) {
    struct shmprof_process *process = shmprof_process_get();
    if (!process)
        return;
    /* Pairs with the stores in shmprof_fork_init, shmprof_fork_deinit and add_module. */
    if (load_acquire(&process->fork_handler) != &shmprof_self) {
        note_map(&shmprof_self);
        note_map(shmprof_self.gcc_module);
        shmprof_process_put();
        return;
    }
    shmprof_late_hold(process);
    shmprof_lock(process);
    store_release(&shmprof_self.forking, process); /* after_fork reads it, on this thread */
    for_each_module (module, process)
        shmprof_lineage_prepare(module);
    if (process->region.header) {
        process->forking_pid = (uint64_t)sys(getpid, 0);
        shmprof_pool_prepare(process);
    }
}

static void after_fork(bool is_child) {
    struct shmprof_process *process = shmprof_self.forking;
    if (!process)
        return;
    shmprof_self.forking = NULL;
    if (is_child)
        shmprof_threads_forked(process);
    if (is_child && process->region.header)
        shmprof_child_restart(process);
    shmprof_threads_publish(process);
    for_each_module (module, process) {
        shmprof_lineage_forked(module, is_child);
        if (is_child && module->maker)
            module->maker = 0;
    }
    shmprof_unlock(process);
    shmprof_late_release(process, is_child);
    shmprof_process_put();
}

static void after_fork_in_parent(void) {
    after_fork(false);
}

static void after_fork_in_child(void) {
    if (!shmprof_self.forking) {
        restore_key(&shmprof_self);
        restore_key(shmprof_self.gcc_module);
    }
    after_fork(true);
    shmprof_late_resume();
}

/* Only the oldest copy handles a fork. Before the fork its handler runs after those that
 * instrumented code has registered, and after the fork it runs before them. Other copies read
 * `handles_fork` under the lock. */
void shmprof_fork_register(void) {
    if (!shmprof_self.handles_fork)
        store_release(&shmprof_self.handles_fork,
                      pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0);
}

/* An executable that has registered before any constructor is the oldest, but a library from the
 * first release does not look for that. It can be replaced while no other thread may be forking. */
void shmprof_fork_init(struct shmprof_process *process) {
    bool is_oldest = shmprof_self.handles_fork;
    shmprof_fork_register();
    if (!shmprof_self.handles_fork)
        return;
    shmprof_lock(process);
    if (!process->fork_handler || (is_oldest && !shmprof_threaded()))
        store_release(&process->fork_handler, &shmprof_self);
    shmprof_unlock(process);
}

void shmprof_fork_deinit(struct shmprof_process *process) {
    shmprof_self.handles_fork = false;
    if (process->fork_handler != &shmprof_self)
        return;
    struct shmprof_module *successor = process->modules;
    while (successor && !successor->handles_fork)
        successor = successor->next;
    store_release(&process->fork_handler, successor);
}
