#include "memory/region.h"

#include "core/lanes.h"
#include "core/text.h"
#include "formats/format.h"
#include "memory/members.h"
#include "memory/seat.h"
#include "memory/table.h"
#include "memory/view.h"

/* The entry, the path and the manifest. With a manifest, a binary's path is counted at its maximum
 * length, so that the size of a supplied region does not depend on where the binary is
 * installed. */
static uint64_t description_space(const struct shmprof_module *module, unsigned parts) {
    uint64_t size = shmprof_length(module->path);
    if (parts & WITH_MANIFEST)
        size =
            (is_dynamic(module) ? size : SHMPROF_PATH_SIZE) + shmprof_format_manifest_bound(module);
    else if (module->bundle)
        size = member_list_size(&module->bundle->room);
    return entry_space(size, module->process->page_size);
}

uint64_t shmprof_module_space(const struct shmprof_module *module, unsigned parts) {
    parts |= shmprof_format_derives_lines(module) ? WITH_INHERITED : 0;
    return description_space(module, parts) + area_bytes(module) +
           arrays_space(module->bytes, module->table.sites * module->table.rows, parts);
}

bool shmprof_region_read_place(const struct shmprof_region *region, uint64_t offset,
                               const struct shmprof_module *module, struct shmprof_place *place) {
    size_t bytes = module->bytes, table_bytes = shmprof_table_bytes(&module->table);
    struct shmprof_entry *entry = place->entry = shmprof_view_at(region, offset, sizeof *entry);
    if (!entry)
        return false;
    place->values = shmprof_view_at(region, load_relaxed(&entry->values), table_bytes);
    place->earlier_values =
        shmprof_view_at(region, load_relaxed(&entry->earlier_values), table_bytes);
    place->live = shmprof_view_at(region, load_relaxed(&entry->live), bytes + area_bytes(module));
    place->corrections = shmprof_view_at(region, load_relaxed(&entry->corrections),
                                         bytes * SHMPROF_CORRECTIONS_PER_WORD);
    place->origin = shmprof_view_at(region, load_relaxed(&entry->origin), bytes);
    place->inherited = shmprof_view_at(region, load_relaxed(&entry->inherited), bytes);
    return place->live && (place->values || !module->table.sites);
}

static uint64_t next_array(uint64_t *cursor, bool wanted, uint64_t size) {
    if (!wanted)
        return 0;
    *cursor += size;
    return *cursor - size;
}

/* A write to a hole kills the program if the disk is full. When the kernel makes the first write,
 * as it does for this futex operation, it returns an error instead. Unlike fallocate, that needs no
 * descriptor, which the program may have closed. */
static bool allocate(void *pages, size_t size) {
    for (char *page = pages; page < (char *)pages + size; page += SHMPROF_LANE_PAGE)
        if (sys(futex, page, FUTEX_WAKE_OP_PRIVATE, 0, 0, page, FUTEX_OP_ADD_ZERO) == -EFAULT)
            return false;
    return true;
}

/* Makes a range that no entry has used yet writable and zero. */
static bool make_ready(const struct shmprof_region *region, void *pages, size_t size) {
    if (region->is_sparse && !region->is_memfd && !allocate(pages, size))
        return false;
    if (region->supplied)
        zero_words(pages, size);
    return true;
}

bool shmprof_region_ready_lanes(const struct shmprof_region *region,
                                const struct shmprof_module *module,
                                const struct shmprof_place *place, uint32_t count) {
    uint64_t ready = module->area ? load_relaxed(&place->entry->lanes_used) : count;
    bool is_memfd = region->is_memfd && shmprof_view_offset(region, place->live);
    for (size_t row = 0; ready < count && !is_memfd && row < lane_rows(module); row++) {
        uint64_t *pages = area_of(module, place) + row * ROW_WORDS + ready * LANE_WORDS;
        if (!allocate(pages, (count - ready) * SHMPROF_LANE_PAGE))
            return false;
        zero_words(pages, (count - ready) * SHMPROF_LANE_PAGE);
    }
    if (ready < count)
        fetch_max(&place->entry->lanes_used, count);
    return true;
}

/* Children that share the region add entries too, so this uses compare-and-swap and no lock. The
 * last swap publishes the entry and the version, to readers and to shmprof_region_reuse. */
bool shmprof_region_add(struct shmprof_region *region, struct shmprof_module *module,
                        unsigned parts, struct shmprof_place *place) {
    struct shmprof_process *process = module->process;
    uint64_t space = shmprof_module_space(module, parts);
    bool is_in_seat = region->is_seated && shmprof_seat_reserve(process, space);
    uint64_t start = is_in_seat        ? process->seat.next_free
                     : region->is_pool ? 0
                                       : shmprof_view_allocate(process, region, space);
    struct shmprof_header *header = region->header; /* the mapping may have moved */
    struct shmprof_entry *entry = shmprof_view_at(region, start, space);
    if (!entry)
        return false;
    size_t before_area = description_space(module, parts) + module->bytes;
    size_t after_area = before_area + area_bytes(module);
    if (!make_ready(region, entry, before_area) ||
        !make_ready(region, (char *)entry + after_area, space - after_area))
        return false;
    if (is_in_seat)
        shmprof_seat_append(process, entry, space);

    const struct shmprof_claim *claim = shmprof_format_claim(module);
    size_t path_size = shmprof_length(module->path), bytes = module->bytes;
    copy_bytes(entry->key, claim->key, sizeof entry->key);
    copy_bytes(entry + 1, module->path, path_size);
    entry->path = start + sizeof *entry;
    entry->path_size = (uint32_t)path_size;
    if (module->bundle) {
        shmprof_members_describe(module, entry, start, parts & WITH_MANIFEST);
    } else if (parts & WITH_MANIFEST) {
        struct shmprof_packer packer = {(uint8_t *)(entry + 1) + path_size, claim->manifest_size, 0,
                                        NULL};
        shmprof_format_manifest(module, &packer);
        entry->manifest = entry->path + path_size;
        entry->manifest_size = packer.size;
    }
    uint64_t cursor = start + description_space(module, parts);
    entry->words = module_words(module);
    entry->live = next_array(&cursor, true, bytes);
    entry->lanes = next_array(&cursor, module->area, area_bytes(module));
    entry->corrections =
        next_array(&cursor, parts & WITH_CORRECTIONS, bytes * SHMPROF_CORRECTIONS_PER_WORD);
    entry->origin = next_array(&cursor, parts & WITH_ORIGIN, bytes);
    entry->inherited = next_array(&cursor, shmprof_format_derives_lines(module), bytes);
    size_t table_bytes = shmprof_table_bytes(&module->table);
    entry->values = next_array(&cursor, table_bytes, table_bytes);
    entry->earlier_values =
        next_array(&cursor, table_bytes && parts & WITH_EARLIER_VALUES, table_bytes);
    entry->sites = module->table.sites;
    entry->values_per_site = (uint32_t)module->table.rows;
    entry->target_id = (uint32_t)module->target_id;
    entry->flags = shmprof_format_may_race(module) ? SHMPROF_ENTRY_PLAIN : 0;
    if (!shmprof_region_read_place(region, start, module, place) ||
        !shmprof_region_ready_lanes(region, module, place, lanes_used(module)))
        return false;
    if (module->bundle)
        store_release(&header->version, SHMPROF_REGION_VERSION_WITH_BUNDLES);
    else if (module->area)
        compare_swap(&header->version, &(uint32_t){SHMPROF_REGION_VERSION},
                     SHMPROF_REGION_VERSION_WITH_LANES);

    uint64_t newest = load_relaxed(&header->newest_entry);
    do
        entry->older_entry = newest;
    while (!compare_swap(&header->newest_entry, &newest, start));
    return true;
}

bool shmprof_region_reuse(struct shmprof_region *region, struct shmprof_module *module,
                          struct shmprof_place *place) {
    const struct shmprof_claim *claim = shmprof_format_claim(module);
    uint64_t offset = region->is_seated ? shmprof_seat_find(module, claim->key) : 0;
    if (offset || region->is_pool) {
        bool is_usable = shmprof_region_read_place(region, offset, module, place);
        if (is_usable)
            shmprof_seat_count_run(module->process, place->entry);
        return is_usable;
    }
    offset = load_acquire(&region->header->newest_entry); /* see shmprof_region_add */
    /* Children may have added entries beyond the mapping. */
    shmprof_view_reach(module->process, region, load_relaxed(&region->header->used));
    /* Each entry takes at least a page, so this bound also ends a walk through a corrupt cycle. */
    for (uint64_t left = region->size / module->process->page_size; left; left--) {
        struct shmprof_entry *entry = shmprof_view_at(region, offset, sizeof *entry);
        if (!entry)
            break;
        uint32_t flags = load_relaxed(&entry->flags);
        if (flags & SHMPROF_ENTRY_UNLOADED && suits(entry, module, claim->key) &&
            compare_swap(&entry->flags, &flags, flags & ~(uint32_t)SHMPROF_ENTRY_UNLOADED))
            return shmprof_region_read_place(region, offset, module, place);
        offset = entry->older_entry;
    }
    return false;
}

int shmprof_region_map_place(const struct shmprof_region *region, int fd,
                             struct shmprof_module *module, const struct shmprof_place *place) {
    int result = 0;
    bool has_mapped = false;
    for_each_span (span, module) {
        if (result == 0)
            result = shmprof_view_map_over(region, fd, place->live + span->first, span->start,
                                           span_bytes(span));
        has_mapped |= result == 0;
    }
    if (result == 0 && module->area) {
        result = shmprof_view_map_over(region, fd, area_of(module, place), module->area,
                                       area_bytes(module));
        sys_keep_sparse(module->area, area_bytes(module));
    }
    if (result == 0 && module->table.slots)
        result = shmprof_view_map_over(region, fd, place->values, module->table.slots,
                                       shmprof_table_bytes(&module->table));
    module->half_moved |= result < 0 && has_mapped;
    return result;
}
