#include "fork.h"

#include <pthread.h>

#include "daemon.h"
#include "descriptor.h"
#include "late.h"
#include "lineage.h"
#include "log.h"
#include "process.h"
#include "region.h"

/* Points the module at zeroed words in `region`. Returns false if it stays where it was. */
static bool restart_in(struct shmprof_module *module, struct shmprof_region *region, int fd) {
    struct shmprof_place place;
    if (!shmprof_region_add(region, module, 0, &place))
        return false;
    for_each_span (span, module)
        start_span_again(span, place.live + span->first);
    if (shmprof_region_map_place(region, fd, module, &place) < 0) {
        set_bits(&place.entry->flags,
                 module->stranded ? SHMPROF_ENTRY_READY : SHMPROF_ENTRY_ABANDONED);
        return false;
    }
    module->place = place;
    shmprof_lineage_born(module);
    set_bits(&place.entry->flags, SHMPROF_ENTRY_READY);
    return true;
}

static int make_own_region(struct shmprof_process *process, struct shmprof_region *region) {
    uint64_t size = shmprof_header_space(process);
    for_each_module (module, process)
        size += module->place.entry ? shmprof_module_space(module, 0) : 0;
    int result = shmprof_region_create(process, region, size);
    if (result == 0 && (result = shmprof_daemon_announce(process, region)) < 0)
        shmprof_region_close(region);
    return result;
}

/* The best place is a region of the child's own. Next is spare room in the parent's, which is just
 * as exact but does not show the child's pid. The last resort is the parent's very words, where
 * increments that race are lost. */
static void restart_counters(struct shmprof_process *process) {
    struct shmprof_region own, *region = &process->region;
    if (!region->supplied) {
        int result = make_own_region(process, &own);
        if (result == 0) {
            fetch_add(&region->header->births, 1);
            region = &own;
        } else {
            shmprof_log(process, "counting in the parent's region (errno %lu)", (uint64_t)-result);
        }
    }
    int fd = region == &own ? own.file.fd : shmprof_kept_fd(&region->file);
    bool shares = false;
    for_each_module (module, process) {
        if (module->place.entry && !restart_in(module, region, fd)) {
            set_bits(&module->place.entry->flags, SHMPROF_ENTRY_SHARED);
            shares = true;
        }
    }
    if (region != &own)
        return;
    if (shares) /* those modules still point into the parent's mapping */
        shmprof_kept_close(&process->region.file);
    else
        shmprof_region_close(&process->region);
    process->region = own;
}

/* The lock is held from here until after the fork, which keeps a swap from being cut in two and
 * signal handlers from counting. */
static void before_fork(void) {
    struct shmprof_process *process = shmprof_process_get();
    if (!process)
        return;
    if (load_acquire(&process->fork_handler) != &shmprof_self) {
        shmprof_process_put();
        return;
    }
    shmprof_late_hold(process);
    shmprof_lock(process);
    store_release(&shmprof_self.forking, process);
    for_each_module (module, process)
        shmprof_lineage_prepare(module);
}

static void after_fork(bool is_child) {
    struct shmprof_process *process = shmprof_self.forking;
    if (!process)
        return;
    shmprof_self.forking = NULL;
    if (is_child && process->region.header)
        restart_counters(process);
    for_each_module (module, process)
        shmprof_lineage_forked(module, is_child);
    shmprof_unlock(process);
    shmprof_late_release(process, is_child);
    shmprof_process_put();
}

static void after_fork_in_parent(void) {
    after_fork(false);
}

static void after_fork_in_child(void) {
    after_fork(true);
    shmprof_late_resume();
}

/* Only the oldest copy acts. Its handlers run later before the fork, and earlier after it, than any
 * that instrumented code has registered. */
void shmprof_fork_init(struct shmprof_process *process) {
    if (pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child))
        return;
    shmprof_lock(process);
    shmprof_self.handles_fork = true;
    if (!process->fork_handler)
        store_release(&process->fork_handler, &shmprof_self);
    shmprof_unlock(process);
}

void shmprof_fork_deinit(struct shmprof_process *process) {
    shmprof_self.handles_fork = false;
    if (process->fork_handler != &shmprof_self)
        return;
    struct shmprof_module *heir = process->modules;
    while (heir && !heir->handles_fork)
        heir = heir->next;
    store_release(&process->fork_handler, heir);
}
