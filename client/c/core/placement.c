#include "core/placement.h"

#include "core/descriptor.h"
#include "core/holder.h"
#include "core/lanes.h"
#include "core/lineage.h"
#include "core/log.h"
#include "core/swap.h"
#include "core/threads.h"
#include "formats/format.h"
#include "memory/file.h"
#include "memory/region.h"
#include "memory/seat.h"
#include "memory/table.h"

static int check_module(struct shmprof_module *module) {
    if (module->half_moved)
        return shmprof_fail(module->process, -EIO,
                            "an earlier attach of %s ran out of memory midway: restart the program",
                            module->path);
    int result = shmprof_format_check(module);
    if (result == 0)
        shmprof_format_claim(module);
    return result;
}

int shmprof_placement_check(struct shmprof_process *process) {
    if (process->description_error)
        return shmprof_fail(process, process->description_error,
                            "SHMPROF_NAME or SHMPROF_LABELS is not valid: a name has up to 255 "
                            "bytes, and labels up to 2047 in the form k=v,k=v");
    uint64_t modules = 0;
    bool has_dynamic = process->expects_modules;
    for_each_module (module, process) {
        int result = check_module(module);
        if (result < 0)
            return result;
        modules += !is_dynamic(module);
        has_dynamic |= is_dynamic(module);
    }
    if (!modules && !has_dynamic)
        return shmprof_fail(process, -ENODATA,
                            "no loaded module has counters that can attach: compile with "
                            "`shmprof cc --coverage` or `--pgo`, and link with `shmprof cc` too");
    if (modules > SHMPROF_MAX_MODULES)
        return shmprof_fail(process, -E2BIG,
                            "%lu modules are instrumented, and at most %lu can attach: "
                            "instrument fewer libraries",
                            modules, (uint64_t)SHMPROF_MAX_MODULES);
    return 0;
}

static unsigned parts_for(const struct shmprof_module *module) {
    bool has_origin = module->place.entry || module->place.origin || module->tree;
    unsigned beside_threads = WITH_CORRECTIONS | (module->place.entry ? 0 : WITH_EARLIER_VALUES);
    return (shmprof_threaded() ? beside_threads : 0) | (has_origin ? WITH_ORIGIN : 0) |
           (is_dynamic(module) ? WITH_MANIFEST : 0);
}

uint64_t shmprof_placement_size(struct shmprof_process *process, bool supplied) {
    uint64_t size = header_space(process->page_size);
    for_each_module (module, process)
        size += shmprof_module_space(module, supplied ? WITH_EVERYTHING : parts_for(module));
    return size;
}

uint64_t shmprof_placement_pending_size(struct shmprof_process *process) {
    uint64_t size = 0;
    for (struct shmprof_module *module = process->modules; module; module = module->next)
        if (module->is_pending && fills_pages(module))
            size += shmprof_module_space(module, parts_for(module) | WITH_MANIFEST);
        else if (is_dynamic(module))
            size += shmprof_module_space(module, WITH_MANIFEST);
    return size;
}

static int move_in(struct shmprof_module *module, struct shmprof_region *region, unsigned parts,
                   uint32_t flags) {
    if (!shmprof_hold_for_region(module))
        return -EBUSY;
    struct shmprof_place place;
    int result = -ENOSPC;
    if (shmprof_region_add(region, module, parts_for(module) | parts, &place)) {
        result = shmprof_swap_into(module, region, &place);
        if (result < 0 && !module->half_moved)
            set_bits(&place.entry->flags, SHMPROF_ENTRY_ABANDONED);
    }
    if (result < 0) {
        if (!module->place.entry)
            shmprof_release_from_region(module);
        return result;
    }
    shmprof_lineage_deduct(module);
    flags |= __atomic_exchange_n(&module->flags, 0, __ATOMIC_SEQ_CST);
    /* This publishes the arrays. A reader checks the flag before it reads them. */
    set_bits(&place.entry->flags, flags | SHMPROF_ENTRY_READY);
    return 0;
}

static uint64_t combined(const struct shmprof_span *span, uint64_t held, uint64_t more) {
    switch (span->rule) {
    case RULE_SUM:
        return held + more;
    case RULE_OR:
        return held | more;
    case RULE_AND:
        return held & more;
    default:
        return held ? held : more;
    }
}

/* Nothing is counting in the module yet, so what it has counted so far can simply be added. */
static int move_back_in(struct shmprof_module *module, struct shmprof_region *region,
                        const struct shmprof_place *place) {
    if (!shmprof_region_ready_lanes(region, module, place, lanes_used(module)))
        return -ENOSPC;
    if (!shmprof_hold_for_region(module))
        return -EBUSY;
    shmprof_lanes_drain(module);
    for_each_span (span, module) {
        uint64_t *live = place->live + span->first;
        for (size_t i = 0; i < span_words(span); i++)
            if (span->start[i] != neutral_word(span))
                live[i] = combined(span, live[i], span->start[i]);
    }
    shmprof_table_add_to(&module->table, place->values);
    int result = shmprof_region_map_place(region, shmprof_kept_fd(&region->file), module, place);
    if (result == 0)
        module->place = *place;
    else if (!module->half_moved)
        shmprof_release_from_region(module);
    return result;
}

int shmprof_placement_enter(struct shmprof_process *process, struct shmprof_region *region,
                            uint32_t flags) {
    uint64_t moved = 0, dropped = process->missed;
    bool left_behind = false;
    for_each_module (module, process) {
        /* The daemon has no manifest for a library that was loaded after the request. */
        unsigned parts = region->supplied || !module->in_request ? WITH_MANIFEST : 0;
        int result = check_module(module);
        struct shmprof_place place;
        if (result == 0 && region->resumed && shmprof_region_reuse(region, module, &place))
            result = move_back_in(module, region, &place);
        else if (result == 0)
            result = move_in(module, region, parts, module->place.entry ? flags : 0);
        if (result == 0) {
            moved++;
        } else if (!moved && !region->resumed) {
            shmprof_region_close(region);
            return shmprof_fail(process, result, "cannot move the counters of %s", module->path);
        } else {
            shmprof_fail(process, result, "cannot attach %s", module->path);
            left_behind |= module->place.entry != NULL;
            dropped += !module->place.entry;
        }
    }
    shmprof_region_leave(process, left_behind);
    process->region = *region;
    process->missed = 0;
    process->needs_switch = false;
    process->next_growth = 0;
    fetch_add(&region->header->dropped, dropped);
    shmprof_threads_publish(process);
    return 0;
}

static bool has_counted(const struct shmprof_module *module) {
    for_each_span (span, module)
        for (size_t i = 0; i < span_words(span); i++)
            if (span->start[i] != neutral_word(span))
                return true;
    return false;
}

int shmprof_placement_add(struct shmprof_module *module) {
    struct shmprof_region *region = &module->process->region;
    struct shmprof_place place;
    int result = check_module(module);
    if (result < 0)
        return result;
    bool has_entry = shmprof_region_reuse(region, module, &place);
    result = has_entry ? move_back_in(module, region, &place)
                       : move_in(module, region, WITH_MANIFEST, 0);
    if (result == 0 && has_entry && region->is_seated)
        shmprof_lineage_discount(module);
    shmprof_threads_publish(module->process);
    return result;
}

void shmprof_placement_add_unused(struct shmprof_module *module) {
    struct shmprof_region *region = &module->process->region;
    struct shmprof_place place;
    bool may_have_entry = region->resumed || (region->is_seated && module->process->seat.untaken);
    if (may_have_entry)
        shmprof_placement_add(module);
    if (may_have_entry || !shmprof_region_add(region, module, WITH_MANIFEST, &place))
        return;
    bool is_mapped = move_back_in(module, region, &place) == 0;
    set_bits(&place.entry->flags, is_mapped ? SHMPROF_ENTRY_READY : SHMPROF_ENTRY_ABANDONED);
}

void shmprof_placement_remove(struct shmprof_module *module) {
    if (module->place.entry && module->place.entry->size)
        shmprof_seat_unload(module);
    else if (module->place.entry)
        set_bits(&module->place.entry->flags, SHMPROF_ENTRY_UNLOADED);
    else if (!module->process->region.header && has_counted(module))
        module->process->missed++;
    shmprof_lineage_forget(module);
    shmprof_swap_release(module);
    shmprof_table_close(&module->table);
}

int shmprof_placement_leave(struct shmprof_process *process) {
    for_each_module (module, process) {
        int result = module->place.entry ? shmprof_swap_out(module) : 0;
        if (result < 0) {
            if (module->half_moved)
                fetch_add(&process->region.header->dropped, 1);
            return shmprof_fail(process, result, "cannot detach %s", module->path);
        }
        if (load_acquire(&module->holder) == HELD_BY_REGION) {
            shmprof_lineage_forget(module);
            shmprof_release_from_region(module);
        }
    }
    shmprof_region_leave(process, false);
    return 0;
}
