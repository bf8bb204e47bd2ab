/* A level is a number that each process sets for itself, such as a gauge's. shmprof_protocol.h
 * describes its words. Its module's rule is `first`, so they get no tag and no origin, and start at
 * zero in each new entry. */
#ifndef SHMPROF_LEVEL_H
#define SHMPROF_LEVEL_H

#include "core/state.h"

static inline bool is_level_segment(const char *segment) {
    return segment[0] == '=';
}

static inline bool is_level(const struct shmprof_module *module) {
    return is_dynamic(module) && is_level_segment(module->dynamic.segment);
}

static inline struct shmprof_level_row *latest_row(struct shmprof_level *level) {
    return &level->rows[load_relaxed(&level->turn) % SHMPROF_LEVEL_ROWS];
}

/* Shows readers that the holder runs. No child inherits such a lock, and any end releases it. */
static inline void level_hold(int region_fd, uint64_t holder) {
    struct flock lock = {
        .l_type = F_RDLCK, .l_start = (off_t)(SHMPROF_FIRST_HOLDER_BYTE + holder), .l_len = 1};
    if (region_fd >= 0)
        sys(fcntl, region_fd, F_SETLK, &lock);
}

/* Call this under the lock, when the module has new pages and still its old place. The process
 * takes its value along, or readers would count it as that of an ended process too. A value in
 * private pages that is not its own is a copy of its parent's. */
static inline void level_follow(const struct shmprof_module *module, int region_fd) {
    struct shmprof_level *now = (struct shmprof_level *)module->spans[0].start;
    struct shmprof_level *old = module->place.entry ? (void *)module->place.live : now;
    struct shmprof_level_row *left = latest_row(old), *row = &now->rows[1];
    uint64_t holder = left->holder;
    bool is_own = holder % (1 << SHMPROF_HOLDER_PID_BITS) == (uint64_t)sys(getpid, 0);
    if (is_own) {
        left->holder = 0;
        row->holder = holder;
        row->value = left->value;
        row->time = left->time;
        level_hold(region_fd, holder);
    }
    store_release(&now->turn, is_own); /* pairs with LevelReader._rows */
}

#endif
