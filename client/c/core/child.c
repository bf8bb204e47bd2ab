/* A child counts in the first of these that it can get. All but the last are exact.
 *
 *  1. A seat in a pool that a daemon holds.
 *  2. A new region, which it announces.
 *  3. A seat in a pool that a daemon has held, and may find again.
 *  4. A seat in the spare room of its parent's region.
 *  5. Spare room that is not used again.
 *  6. Its parent's counters, where increments that race are lost. */
#include "core/child.h"

#include "core/descriptor.h"
#include "core/lanes.h"
#include "core/lineage.h"
#include "core/log.h"
#include "core/pool.h"
#include "formats/format.h"
#include "link/daemon.h"
#include "memory/file.h"
#include "memory/members.h"
#include "memory/region.h"
#include "memory/seat.h"

#define for_each_placed_module(module, process)                                                    \
    for_each_module (module, process)                                                              \
        if (module->place.entry)

/* The parent's mappings, which the child removes once no module points into them. */
struct inherited {
    struct shmprof_region region; /* none if the child stays in it */
    struct shmprof_own_seat seat;
};

/* A daemon may read a pool's new entry before the parent's, so it must not depend on that one for
 * its manifest. A copy that knows no maps may have attached the module under another key. */
static unsigned parts_for(struct shmprof_module *module) {
    const struct shmprof_entry *entry = module->place.entry;
    return module->process->region.is_pool && entry->manifest &&
                   suits(entry, module, shmprof_format_claim(module)->key)
               ? WITH_MANIFEST
               : 0;
}

/* Looks for each module's entry in the seat, and returns the bytes that the others need. */
static uint64_t find_entries(struct shmprof_process *process) {
    uint64_t size = 0;
    for_each_placed_module (module, process) {
        module->seat_entry =
            process->region.is_seated ? shmprof_seat_find(module, module->place.entry->key) : 0;
        size += module->seat_entry ? 0 : shmprof_module_space(module, parts_for(module));
    }
    return size;
}

static void give_up_seat(struct shmprof_process *process) {
    if (process->region.is_seated)
        sys_free(process->seat.window, process->seat.mapped);
    process->region.is_seated = false;
}

/* Returns true only if the seat has mapped room for every module. */
static bool find_seat(struct shmprof_process *process) {
    struct shmprof_region *region = &process->region;
    for (; shmprof_seat_take_free(process); give_up_seat(process)) {
        if (!shmprof_seat_reserve(process, 0))
            return false;
        uint64_t missing = find_entries(process);
        if (missing <= process->seat.end - process->seat.next_free)
            return shmprof_seat_reserve(process, missing);
        shmprof_seat_retire(process);
    }
    uint64_t size = find_entries(process);
    if (shmprof_seat_make(process, size + (region->is_pool ? SHMPROF_SPARE_SIZE : 0)))
        return shmprof_seat_reserve(process, size);
    if (region->is_pool) /* it is full, and the daemon will ask for another */
        store_release(&region->header->pool, SHMPROF_POOL_CLOSED);
    return false;
}

/* A child in a new pid namespace cannot see its parent, or has that pid itself. */
static bool sees(uint32_t pid) {
    return pid != (uint32_t)sys(getpid, 0) && sys_may_exist(pid);
}

static bool enter_seat(struct shmprof_process *process, struct inherited *left) {
    struct shmprof_region *region = &process->region;
    region->is_foreign |= !region->is_pool && !sees((uint32_t)process->forking_pid);
    if (region->is_foreign || (region->is_pool && !sees(process->pool.maker)))
        return false;
    if (find_seat(process))
        return true;
    give_up_seat(process);
    process->seat = left->seat;
    return false;
}

static bool enter_pool(struct shmprof_process *process, struct inherited *left) {
    struct shmprof_region *pool = shmprof_pool_of(process), parents = process->region;
    if (!pool || pool == &process->region)
        return pool && enter_seat(process, left);
    process->region = *pool;
    if (!enter_seat(process, left)) {
        process->region = parents;
        return false;
    }
    left->region = parents;
    pool->header = NULL;
    return true;
}

static bool enter_own_region(struct shmprof_process *process, struct inherited *left) {
    if (process->region.supplied)
        return false;
    struct shmprof_region own;
    uint64_t size = header_space(process->page_size);
    for_each_placed_module (module, process)
        size += shmprof_module_space(module, 0);
    int result = shmprof_region_create(process, &own, size, size + SHMPROF_SPARE_SIZE);
    if (result == 0 && (result = shmprof_daemon_announce(process, &own)) < 0)
        shmprof_region_close(&own);
    if (result < 0) {
        shmprof_fail(process, result, "a forked child has to count in its parent's region");
        return false;
    }
    fetch_add(&process->region.header->births, 1);
    shmprof_region_close(&process->pool.region);
    left->region = process->region;
    process->region = own;
    return true;
}

static bool add_on(struct shmprof_module *module, int fd) {
    struct shmprof_region *region = &module->process->region;
    struct shmprof_place place;
    if (!shmprof_region_read_place(region, module->seat_entry, module, &place) ||
        !shmprof_region_ready_lanes(region, module, &place, lanes_used(module)) ||
        shmprof_region_map_place(region, fd, module, &place) < 0)
        return false;
    module->place = place;
    shmprof_seat_count_run(module->process, place.entry);
    if (module->bundle)
        shmprof_members_update(module);
    shmprof_lineage_restarted(module);
    shmprof_lineage_discount(module);
    return true;
}

static bool start_at_zero(struct shmprof_module *module, int fd) {
    struct shmprof_region *region = &module->process->region;
    struct shmprof_place place;
    if (!shmprof_region_add(region, module, parts_for(module), &place))
        return false;
    /* A copy that knows no maps may have attached it, and the daemon then has only that key. */
    copy_bytes(place.entry->key, module->place.entry->key, sizeof place.entry->key);
    for_each_span (span, module)
        start_span_again(span, place.live + span->first);
    if (shmprof_region_map_place(region, fd, module, &place) < 0) {
        set_bits(&place.entry->flags,
                 module->half_moved ? SHMPROF_ENTRY_READY : SHMPROF_ENTRY_ABANDONED);
        return false;
    }
    module->place = place;
    shmprof_lineage_restarted(module);
    set_bits(&place.entry->flags, SHMPROF_ENTRY_READY);
    return true;
}

void shmprof_child_restart(struct shmprof_process *process) {
    struct shmprof_region *region = &process->region;
    struct inherited left = {.seat = process->seat};
    bool had_window = region->is_pool;
    region->is_seated = false;
    bool has_moved =
        (process->pool.is_held && enter_pool(process, &left)) || enter_own_region(process, &left) ||
        (process->pool.was_held && enter_pool(process, &left)) || enter_seat(process, &left);

    int fd = shmprof_kept_fd(&region->file);
    bool shares = false;
    for_each_placed_module (module, process) {
        if (!(region->is_seated && module->seat_entry ? add_on : start_at_zero)(module, fd)) {
            set_bits(&module->place.entry->flags, SHMPROF_ENTRY_SHARED);
            shares = true;
        }
    }
    if (!shares && has_moved && had_window)
        sys_free(left.seat.window, left.seat.mapped);
    if (!shares)
        shmprof_region_close(&left.region);
    else if (left.region.header) /* those modules still point into the parent's mapping */
        shmprof_kept_close(&left.region.file);
}
