#include "lifecycle.h"

#include "attach.h"
#include "connection.h"
#include "descriptor.h"
#include "dynamic.h"
#include "fork.h"
#include "gcov.h"
#include "late.h"
#include "llvm.h"
#include "log.h"
#include "placement.h"
#include "process.h"
#include "region.h"
#include "settings.h"

/* Without it, a stopped daemon would cost a timeout for every further module. */
#define GROWTH_PAUSE_MS 60000

WEAK bool shmprof_serves_interpreter;

static bool attaches_at_startup(const struct shmprof_process *process) {
    return !process->signal && (process->startup_socket[0] || process->retry_ms ||
                                process->given_connection >= 0 || process->given_region >= 0);
}

static bool grow(struct shmprof_process *process, const struct shmprof_module *module) {
    if (is_dynamic(module) && shmprof_now() < load_relaxed(&process->next_growth))
        return false;
    if (shmprof_attach_again(process) == 0)
        return true;
    store_release(&process->next_growth, shmprof_now() + GROWTH_PAUSE_MS);
    return false;
}

void shmprof_follow_into_region(struct shmprof_module *module) {
    struct shmprof_process *process = module->process;
    shmprof_lock(process);
    bool wanted = process->region.header && module->has_counters && !module->place.entry;
    int result = wanted ? shmprof_placement_add(module) : 0;
    bool can_grow = !process->region.supplied;
    shmprof_unlock(process);
    if (result == 0 || (result == -ENOSPC && can_grow && grow(process, module)))
        return;

    shmprof_log(process, "left out %s%s (errno %lu)", module->path,
                is_dynamic(module) ? "" : ", which writes its stock profile", (uint64_t)-result);
    shmprof_lock(process);
    if (process->region.header)
        fetch_add(&process->region.header->dropped, 1);
    shmprof_unlock(process);
}

void shmprof_start(struct shmprof_process *process) {
    /* A host with no counters of its own leaves the attach to its first plugin or metric. */
    if (!process->started && attaches_at_startup(process))
        process->started = shmprof_attach_as_told(process) != -ENODATA;
    shmprof_late_init(process);
}

static void on_load(void) {
    bool created;
    struct shmprof_process *process = shmprof_process_join(&created);
    if (!process)
        return;
    shmprof_self.llvm.continuous = shmprof_llvm_wants_continuous(&shmprof_self);
    if (created) {
        shmprof_settings_read(process);
        for_each_module (module, process)
            module->llvm.continuous = shmprof_llvm_wants_continuous(module);
    }
    shmprof_fork_init(process);
    shmprof_follow_into_region(&shmprof_self);
    if (shmprof_serves_interpreter)
        shmprof_late_init(process);
    else if (!shmprof_self.twin)
        shmprof_start(process);
}

void shmprof_on_twin_ready(void) {
    if (!shmprof_self.process)
        return;
    shmprof_under_lock(shmprof_self.twin, shmprof_gcov_take_objects);
    shmprof_follow_into_region(shmprof_self.twin);
    shmprof_start(shmprof_self.process);
}

/* A sandbox may no longer allow system calls at exit, so this makes none. A library can still be
 * unmapped, by a destructor that calls dlclose. */
static void leave_at_exit(struct shmprof_process *process) {
    if (process->signal)
        shmprof_lock(process);
    else
        shmprof_mutex_take(&process->lock);
    if (!shmprof_self.is_executable)
        shmprof_process_unlist(process);
    shmprof_fork_deinit(process);
    if (process->signal)
        shmprof_unlock(process);
    else
        shmprof_mutex_give(&process->lock);
}

/* The executable's destructors run first, and only at exit. */
static void on_unload(void) {
    struct shmprof_process *process = shmprof_self.process;
    if (!process)
        return;
    if (shmprof_self.is_executable || shmprof_serves_interpreter)
        process->exiting = true;
    if (process->exiting) {
        leave_at_exit(process);
        return;
    }

    shmprof_late_deinit(process);
    shmprof_lock(process);
    shmprof_placement_remove(&shmprof_self);
    if (shmprof_self.twin)
        shmprof_placement_remove(shmprof_self.twin);
    shmprof_process_unlist(process);
    shmprof_fork_deinit(process);
    shmprof_unlock(process);
    /* With the last copy gone, nothing could find the state again. */
    if (shmprof_process_leave(process)) {
        shmprof_dynamic_unload_all(process);
        if (process->region.header && process->region.supplied)
            store_release(&process->region.header->released_by, (uint64_t)sys(getpid, 0));
        shmprof_region_close(&process->region);
        shmprof_kept_close(&process->connection);
        sys_free(process, sizeof *process);
    }
}

/* Before the module's own constructors and after its destructors. Sanitizers have priority 1. */
static void (*const constructor)(void)
    __attribute__((section(".init_array.00002"), used)) = on_load;
static void (*const destructor)(void)
    __attribute__((section(".fini_array.00002"), used)) = on_unload;
