/* Lanes: a copy of a module's summed counters for each thread.
 *
 * With --threads, the link rewrites each atomic increment so that it adds, with no lock, at an
 * address in the module's area plus the thread's GS base. The area is part of the module's image,
 * so it exists before any of its code runs. It has a row for each page of counters:
 *
 *     row 0:  | lane 0 | lane 1 | ... | lane 127 | drained |
 *     row 1:  | lane 0 | lane 1 | ... | lane 127 | drained |
 *
 * So lane k has the base k * 4096 in every module, and a page that no thread touches costs nothing.
 * A count is the compiler's own word plus that word of every lane.
 *
 * Only its thread may write to a lane. To move counts from private lanes into the compiler's words,
 * the last page of each row therefore remembers what has been moved. That page also makes a row's
 * length odd, which spreads a lane's pages over the sets of the TLB. */
#ifndef SHMPROF_LANES_H
#define SHMPROF_LANES_H

#include "core/state.h"

#define LANE_WORDS (SHMPROF_LANE_PAGE / sizeof(uint64_t))
#define ROW_WORDS (SHMPROF_ROW_PAGES * LANE_WORDS)

/* Lanes are for the module's first span: LLVM's counters, or GCC's arcs. */
static inline size_t lane_rows(const struct shmprof_module *module) {
    return module->area ? span_words(&module->spans[0]) / LANE_WORDS : 0;
}

static inline size_t area_bytes(const struct shmprof_module *module) {
    return lane_rows(module) * ROW_WORDS * sizeof(uint64_t);
}

/* In a region, a module's area follows its live words. */
static inline uint64_t *area_of(const struct shmprof_module *module,
                                const struct shmprof_place *place) {
    return place->live + module_words(module);
}

/* No thread has ever used a lane at or above this number. The load pairs with open_lane. */
static inline uint32_t lanes_used(const struct shmprof_module *module) {
    return module->host ? __atomic_load_n(&module->host->lanes_used, __ATOMIC_SEQ_CST) : 1;
}

/* The calling thread's lane, or SHMPROF_LANES if its GS base is not one of ours. */
HIDDEN uint32_t shmprof_lane_now(void);
HIDDEN bool shmprof_lane_enter(uint32_t lane);

/* The bytes of all areas in the process. The caller holds the lock. */
HIDDEN uint64_t shmprof_lanes_size(const struct shmprof_process *process);

/* Adds to the compiler's words what private lanes have counted since the last call. Other threads
 * may count meanwhile. It takes no lock and makes no system call. */
HIDDEN void shmprof_lanes_drain(const struct shmprof_module *module);

/* Adds `pages` lanes of one row to that row's part of `counters`. Other threads may add to those
 * meanwhile. */
HIDDEN void shmprof_lanes_add(const uint64_t *lanes, size_t pages, size_t row, uint64_t *counters);

/* Adds all lanes of the module's place in a region, which are mapped at `area`, to `totals` and to
 * `counters`. Either may be NULL. The caller of these two functions holds the lock. */
HIDDEN void shmprof_lanes_add_shared(const struct shmprof_module *module, const uint64_t *area,
                                     uint64_t *totals, uint64_t *counters);
HIDDEN void shmprof_lanes_subtract_shared(const struct shmprof_module *module, uint64_t *totals);

#endif
