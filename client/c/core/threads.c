#include "core/threads.h"

#include "core/lanes.h"
#include "core/log.h"
#include "core/relock.h"
#include "memory/region.h"

SHMPROF_DEFINE_LINKED(".weak", 0);

/* The starter, which only executables have, replaces this. */
WEAK struct shmprof_threads shmprof_threads;

static bool hands_out_lanes(const struct shmprof_process *process) {
    return process->has_lanes && !process->threads->is_closed;
}

void shmprof_threads_log(const struct shmprof_module *module) {
    const struct shmprof_process *process = module->process;
    if (module->lacks_lanes)
        shmprof_log(
            process,
            "the process has no lanes, and %s cannot be switched to atomic increments: concurrent "
            "threads may lose counts, and code that sets the GS register is unsafe",
            module->path);
    else if (module->linked->increments && !hands_out_lanes(process))
        shmprof_log(process, "%s counts with atomics, because the process has no lanes",
                    module->path);
}

static void set_lacks_lanes(struct shmprof_module *module) {
    for (; module; module = module->gcc_module)
        module->lacks_lanes = true;
}

/* Called before the constructors of a module that forbids lanes, while other threads may run. */
static void close_lanes(struct shmprof_process *process) {
    __atomic_store_n(&process->threads->is_closed, true, __ATOMIC_SEQ_CST); /* see hosts_lanes */
    for (struct shmprof_module *module = process->modules; module; module = module->next) {
        if (module->format != FORMAT_LLVM || !module->linked || !module->linked->increments)
            continue;
        if (!shmprof_relock(module, true))
            set_lacks_lanes(module);
        shmprof_threads_log(module);
    }
    shmprof_threads_publish(process);
}

static void set_up_areas(struct shmprof_process *process, struct shmprof_module *module) {
    const struct shmprof_linked *linked = module->linked;
    for (struct shmprof_module *one = module; one; one = one->gcc_module) {
        int64_t offset = linked->areas[one->format];
        one->area = offset ? (uint64_t *)((intptr_t)linked + offset) : NULL;
        one->host = process->threads;
        if (one->area)
            sys_keep_sparse(one->area, area_bytes(one));
    }
    if (hands_out_lanes(process) || !shmprof_relock(module, false)) {
        process->has_areas = true;
        if (!hands_out_lanes(process))
            set_lacks_lanes(module);
        return;
    }
    for (struct shmprof_module *one = module; one; one = one->gcc_module) {
        shmprof_lanes_drain(one); /* an IFUNC resolver runs before any constructor */
        one->area = NULL;
    }
}

void shmprof_threads_join(struct shmprof_process *process, struct shmprof_module *module) {
    if (!module->linked || module->has_joined_threads)
        return;
    module->has_joined_threads = true;
    if (module->own_threads->is_watched) {
        process->threads = module->own_threads;
        process->threads->is_closed = !process->has_lanes;
    }
    if (module->linked->flags & SHMPROF_LINKED_FORBIDS_LANES && hands_out_lanes(process))
        close_lanes(process);
    if (module->linked->increments)
        set_up_areas(process, module);
}

bool shmprof_threads_ready_lanes(struct shmprof_process *process, uint32_t count) {
    for_each_module (module, process)
        if (module->place.entry &&
            !shmprof_region_ready_lanes(&process->region, module, &module->place, count))
            return false;
    return true;
}

/* The load pairs with the increment in shmprof_start_thread. */
static uint64_t threads_started(const struct shmprof_process *process) {
    return process->threads ? __atomic_load_n(&process->threads->started, __ATOMIC_SEQ_CST) : 0;
}

/* Whether libc reports threads although the starter has seen none. With SHMPROF_RETRY, the one that
 * it reports may be our own. */
static bool has_unseen_threads(const struct shmprof_process *process) {
    bool is_child = process->threads && process->threads->is_child;
    return &__libc_single_threaded && !__libc_single_threaded && !threads_started(process) &&
           !is_child && !process->has_retried;
}

/* Rounds up to a power of two, so that a new thread seldom has to take the lock to publish it. */
static uint64_t thread_bound(const struct shmprof_process *process) {
    uint64_t started = threads_started(process);
    return started ? UINT64_C(2) << (63 - __builtin_clzll(started))
                   : has_unseen_threads(process) * SHMPROF_UNCOUNTED_THREADS;
}

void shmprof_threads_publish(struct shmprof_process *process) {
    struct shmprof_header *header = process->region.header;
    if (!header)
        return;
    fetch_max(&header->threads, thread_bound(process)); /* read by read_region */
    /* Pairs with the exchange in note_crowding. */
    bool is_crowded = process->threads && load_acquire(&process->threads->is_crowded);
    is_crowded |= hands_out_lanes(process) && has_unseen_threads(process);
    for (struct shmprof_module *module = process->has_areas ? process->modules : NULL; module;
         module = module->next)
        if (module->area && module->place.entry && (is_crowded || module->lacks_lanes))
            set_bits(&module->place.entry->flags, SHMPROF_ENTRY_CROWDED);
}

void shmprof_threads_forked(struct shmprof_process *process) {
    struct shmprof_threads *threads = process->threads;
    if (!threads)
        return;
    /* An unattached child keeps its parent's counts, so it keeps the record of races too. */
    if (process->region.header) {
        threads->started = 0;
        threads->is_child = true;
        threads->is_crowded = false;
    }
    if (!hands_out_lanes(process))
        return;
    uint32_t own = shmprof_lane_now();
    for (uint32_t lane = 0; lane < SHMPROF_LANES; lane++)
        if (threads->states[lane] != LANE_UNUSED)
            threads->states[lane] = lane == own ? LANE_TAKEN : LANE_FREE;
}
