#include "core/lifecycle.h"

#include "core/attach.h"
#include "core/descriptor.h"
#include "core/fork.h"
#include "core/late.h"
#include "core/placement.h"
#include "core/process.h"
#include "core/settings.h"
#include "core/threads.h"
#include "formats/dynamic/dynamic.h"
#include "formats/gcov/gcov.h"
#include "formats/llvm/llvm.h"
#include "memory/file.h"

WEAK bool shmprof_serves_interpreter;

static bool attaches_at_startup(const struct shmprof_process *process) {
    return !process->signal && (process->startup_socket[0] || process->retry_ms ||
                                process->given_connection >= 0 || process->given_region >= 0);
}

void shmprof_start(struct shmprof_process *process) {
    /* A host with no counters of its own leaves the attach to its first plugin or metric. */
    if (!process->started && attaches_at_startup(process))
        process->started = shmprof_attach_from_env(process) != -ENODATA;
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
    shmprof_threads_log(&shmprof_self);
    shmprof_self.keeps_bundles = shmprof_self.is_executable || shmprof_serves_interpreter;
    shmprof_fork_init(process);
    shmprof_follow_into_region(&shmprof_self);
    if (shmprof_serves_interpreter)
        shmprof_late_init(process);
    else if (!shmprof_self.gcc_module)
        shmprof_start(process);
}

void shmprof_on_gcc_ready(void) {
    if (!shmprof_self.process)
        return;
    shmprof_under_lock(shmprof_self.gcc_module, shmprof_gcov_take_objects);
    shmprof_follow_into_region(shmprof_self.gcc_module);
    shmprof_start(shmprof_self.process);
}

/* A sandbox may no longer allow system calls at exit, so this makes none. A library can still be
 * unmapped, by a destructor that calls dlclose. */
static void leave_at_exit(struct shmprof_process *process) {
    if (process->signal)
        shmprof_lock(process);
    else
        shmprof_mutex_take(&process->lock);
    shmprof_threads_publish(process);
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
    shmprof_threads_publish(process);
    shmprof_placement_remove(&shmprof_self);
    if (shmprof_self.gcc_module)
        shmprof_placement_remove(shmprof_self.gcc_module);
    shmprof_process_unlist(process);
    shmprof_fork_deinit(process);
    shmprof_unlock(process);
    /* Free the state with the last copy, since nothing could find it again. The store to
     * `released_by` pairs with write_header, where a reloaded copy resumes the region. */
    if (shmprof_process_leave(process)) {
        shmprof_dynamic_unload_all(process);
        if (process->region.header && process->region.supplied)
            store_release(&process->region.header->released_by, (uint64_t)sys(getpid, 0));
        shmprof_region_leave(process, false);
        shmprof_kept_close(&process->connection);
        sys_free(process->event_file, SHMPROF_PATH_SIZE);
        sys_free(process, sizeof *process);
    }
}

/* Priority 2 runs before the module's own constructors and after its destructors, but inside the
 * sanitizers, which have priority 1. */
static void (*const constructor)(void)
    __attribute__((section(".init_array.00002"), used)) = on_load;
static void (*const destructor)(void)
    __attribute__((section(".fini_array.00002"), used)) = on_unload;
