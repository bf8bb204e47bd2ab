#include "memory/region.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include "core/descriptor.h"
#include "core/lanes.h"
#include "core/log.h"
#include "core/text.h"
#include "formats/format.h"
#include "memory/table.h"

/* The entry, the path and the manifest. With a manifest, a binary's path is counted at its maximum
 * length, so that the size of a supplied region does not depend on where the binary is
 * installed. */
static uint64_t description_space(const struct shmprof_module *module, unsigned parts) {
    uint64_t size = shmprof_length(module->path);
    if (parts & WITH_MANIFEST)
        size =
            (is_dynamic(module) ? size : SHMPROF_PATH_SIZE) + shmprof_format_manifest_bound(module);
    return entry_space(size, module->process->page_size);
}

uint64_t shmprof_module_space(const struct shmprof_module *module, unsigned parts) {
    parts |= shmprof_format_derives_lines(module) ? WITH_INHERITED : 0;
    return description_space(module, parts) + area_bytes(module) +
           arrays_space(module->bytes, module->table.sites * module->table.rows, parts);
}

void shmprof_region_describe(const struct shmprof_process *process, struct shmprof_region *region) {
    copy_bytes(region->header->name, process->name, shmprof_length(process->name) + 1);
    copy_bytes(region->header->labels, process->labels, shmprof_length(process->labels) + 1);
}

static int write_header(struct shmprof_process *process, struct shmprof_region *region) {
    struct shmprof_header *header = region->header;
    uint64_t unused = 0;
    if ((region->is_sparse = process->has_areas))
        shmprof_lanes_keep_sparse(header, region->size);
    if (!compare_swap(&header->magic, &unused, SHMPROF_REGION_MAGIC)) {
        uint64_t pid = (uint64_t)sys(getpid, 0);
        region->resumed = !process->started && unused == SHMPROF_REGION_MAGIC &&
                          compare_swap(&header->released_by, &pid, 0);
        if (region->resumed)
            return 0;
        shmprof_region_close(region);
        return shmprof_fail(process, -EBUSY,
                            "the region is in use or holds other data: give each process a new, "
                            "zeroed one");
    }
    if (region->supplied)
        zero_words(&header->version, sizeof *header - sizeof header->magic);
    header->pid = (uint32_t)sys(getpid, 0);
    header->size = region->size;
    header->used = header_space(process->page_size);
    shmprof_region_describe(process, region);
    /* This publishes the header. RegionReader.header ignores it while the version is 0. */
    store_release(&header->version, SHMPROF_REGION_VERSION);
    return 0;
}

static int too_small(const struct shmprof_process *process, uint64_t size, uint64_t needed) {
    return shmprof_fail(process, -ENOSPC,
                        "the region has %lu bytes and needs %lu: size it with "
                        "shmprof_region_size() or `shmprof size`",
                        size, needed);
}

static int map_file(struct shmprof_process *process, struct shmprof_region *region, int fd,
                    uint64_t needed) {
    struct stat status;
    long result = sys(fstat, fd, &status);
    if (result < 0)
        return shmprof_fail(process, result, "the region's descriptor is not open");
    if ((uint64_t)status.st_size < needed)
        return too_small(process, (uint64_t)status.st_size, needed);
    region->size = (uint64_t)status.st_size & ~(process->page_size - 1);

    /* Writing to a hole on a full disk would kill the program with SIGBUS. */
    if (region->supplied && S_ISREG(status.st_mode)) {
        result = sys(fallocate, fd, FALLOC_FL_KEEP_SIZE, 0,
                     process->has_areas ? header_space(process->page_size) : region->size);
        if (result == -ENOSPC || result == -EDQUOT)
            return shmprof_fail(process, result,
                                "the region's file system is full: free some space");
    }
    result = sys_map_shared(NULL, region->size, fd, 0);
    if (result == -ENOMEM || result == -EAGAIN) /* EAGAIN: after mlockall. Leave the spare room. */
        result = sys_map_shared(NULL, region->size = needed, fd, 0);
    if (result < 0)
        return shmprof_fail(process, result,
                            "cannot map the region: it must be open for reading and writing, and "
                            "needs %lu bytes of address space",
                            needed);
    region->header = (struct shmprof_header *)result;
    if (process->has_areas && !region->supplied) {
        long seals = sys(fcntl, fd, F_GET_SEALS);
        region->is_memfd = seals >= 0 && seals & F_SEAL_SHRINK;
    }
    return 0;
}

int shmprof_region_open(struct shmprof_process *process, struct shmprof_region *region, int fd,
                        uint64_t needed, bool supplied) {
    *region = (struct shmprof_region){.supplied = supplied};
    int result = map_file(process, region, fd, needed);
    if (result < 0) {
        sys_close(fd);
        return result;
    }
    shmprof_keep(&region->file, fd);
    return write_header(process, region);
}

int shmprof_region_open_memory(struct shmprof_process *process, struct shmprof_region *region,
                               void *memory, uint64_t size, uint64_t needed) {
    if (size < needed)
        return too_small(process, size, needed);
    size &= ~(process->page_size - 1);
    /* msync checks the range. An old size of 0 asks mremap for a second mapping of the same pages,
     * which only shared memory can give. */
    long result = sys(msync, memory, size, MS_ASYNC);
    if (result == 0)
        result = sys(mremap, memory, 0, size, MREMAP_MAYMOVE);
    if (result >= 0 && sys(mprotect, result, size, PROT_READ | PROT_WRITE) < 0) {
        sys_free((void *)result, size);
        result = -EACCES;
    }
    if (result < 0)
        return shmprof_fail(process, result,
                            "cannot use the memory: it must be page-aligned, writable and mapped "
                            "with MAP_SHARED");
    *region = (struct shmprof_region){
        .header = (struct shmprof_header *)result, .size = size, .file.fd = -1, .supplied = true};
    return write_header(process, region);
}

int shmprof_region_create(struct shmprof_process *process, struct shmprof_region *region,
                          uint64_t needed) {
    uint64_t size = needed + SHMPROF_SPARE_SIZE;
    struct rlimit limit = {0, 0};
    sys(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    if (limit.rlim_cur < needed) /* growing a file past the limit raises SIGXFSZ */
        return -EFBIG;
    long fd = sys(memfd_create, "shmprof-region", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return (int)fd;
    /* The mapping holds this lock while anyone can write. The daemon tests it to detect the end. */
    struct flock writer = {.l_type = F_RDLCK, .l_len = 1};
    long result = sys(ftruncate, fd, smaller(size, limit.rlim_cur));
    if (result == 0)
        result = sys(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    if (result == 0)
        result = sys(fcntl, fd, F_OFD_SETLK, &writer);
    if (result < 0) {
        sys_close((int)fd);
        return (int)result;
    }
    return shmprof_region_open(process, region, (int)fd, needed, false);
}

void shmprof_region_close(struct shmprof_region *region) {
    if (!region->header)
        return;
    sys_free(region->header, region->size);
    shmprof_kept_close(&region->file);
    region->header = NULL;
}

/* NULL if the offset means absent, or does not fit the region. */
static void *locate(const struct shmprof_region *region, uint64_t offset, uint64_t size) {
    bool fits =
        offset && offset % 8 == 0 && offset <= region->size && size <= region->size - offset;
    return fits ? (char *)region->header + offset : NULL;
}

static void read_place(const struct shmprof_region *region, struct shmprof_entry *entry,
                       const struct shmprof_module *module, struct shmprof_place *place) {
    size_t bytes = module->bytes, table_bytes = shmprof_table_bytes(&module->table);
    place->entry = entry;
    place->values = locate(region, load_relaxed(&entry->values), table_bytes);
    place->earlier_values = locate(region, load_relaxed(&entry->earlier_values), table_bytes);
    place->live = locate(region, load_relaxed(&entry->live), bytes + area_bytes(module));
    place->corrections =
        locate(region, load_relaxed(&entry->corrections), bytes * SHMPROF_CORRECTIONS_PER_WORD);
    place->origin = locate(region, load_relaxed(&entry->origin), bytes);
    place->inherited = locate(region, load_relaxed(&entry->inherited), bytes);
}

static bool is_usable(const struct shmprof_place *place, const struct shmprof_module *module) {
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
    bool is_memfd = region->is_memfd && distance(region->header, place->live) < region->size;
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
    struct shmprof_header *header = region->header;
    uint64_t space = shmprof_module_space(module, parts), start = load_relaxed(&header->used);
    struct shmprof_entry *entry;
    do {
        entry = locate(region, start, space);
        if (!entry || start % module->process->page_size)
            return false;
    } while (!compare_swap(&header->used, &start, start + space));
    size_t before_area = description_space(module, parts) + module->bytes;
    size_t after_area = before_area + area_bytes(module);
    if (!make_ready(region, entry, before_area) ||
        !make_ready(region, (char *)entry + after_area, space - after_area))
        return false;

    const struct shmprof_claim *claim = shmprof_format_claim(module);
    size_t path_size = shmprof_length(module->path), bytes = module->bytes;
    copy_bytes(entry->key, claim->key, sizeof entry->key);
    copy_bytes(entry + 1, module->path, path_size);
    entry->path = start + sizeof *entry;
    entry->path_size = (uint32_t)path_size;
    if (parts & WITH_MANIFEST) {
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
    read_place(region, entry, module, place);
    if (!is_usable(place, module) ||
        !shmprof_region_ready_lanes(region, module, place, lanes_used(module)))
        return false;
    if (module->area)
        store_release(&header->version, SHMPROF_REGION_VERSION_WITH_LANES);

    uint64_t newest = load_relaxed(&header->newest_entry);
    do
        entry->older_entry = newest;
    while (!compare_swap(&header->newest_entry, &newest, start));
    return true;
}

bool shmprof_region_reuse(struct shmprof_region *region, struct shmprof_module *module,
                          struct shmprof_place *place) {
    const struct shmprof_claim *claim = shmprof_format_claim(module);
    uint64_t offset = load_acquire(&region->header->newest_entry); /* see shmprof_region_add */
    /* Each entry takes at least a page, so this bound also ends a walk through a corrupt cycle. */
    for (uint64_t left = region->size / module->process->page_size; left; left--) {
        struct shmprof_entry *entry = locate(region, offset, sizeof *entry);
        if (!entry)
            break;
        uint32_t flags = load_relaxed(&entry->flags);
        if (flags & SHMPROF_ENTRY_UNLOADED && entry->values_per_site == module->table.rows &&
            !entry->lanes == !module->area &&
            same_bytes(entry->key, claim->key, sizeof entry->key) &&
            compare_swap(&entry->flags, &flags, flags & ~(uint32_t)SHMPROF_ENTRY_UNLOADED)) {
            read_place(region, entry, module, place);
            return is_usable(place, module);
        }
        offset = entry->older_entry;
    }
    return false;
}

/* Without a descriptor, an old size of 0 makes mremap map the same pages once more. */
int shmprof_region_map_over(const struct shmprof_region *region, int fd, void *pages, void *target,
                            size_t size) {
    uint64_t offset = (uint64_t)((char *)pages - (char *)region->header);
    long result = fd >= 0 ? sys_map_shared(target, size, fd, offset)
                          : sys(mremap, pages, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, target);
    return result < 0 ? (int)result : 0;
}

int shmprof_region_map_place(const struct shmprof_region *region, int fd,
                             struct shmprof_module *module, const struct shmprof_place *place) {
    int result = 0;
    bool has_mapped = false;
    for_each_span (span, module) {
        if (result == 0)
            result = shmprof_region_map_over(region, fd, place->live + span->first, span->start,
                                             span_bytes(span));
        has_mapped |= result == 0;
    }
    if (result == 0 && module->area) {
        result = shmprof_region_map_over(region, fd, area_of(module, place), module->area,
                                         area_bytes(module));
        shmprof_lanes_keep_sparse(module->area, area_bytes(module));
    }
    if (result == 0 && module->table.slots)
        result = shmprof_region_map_over(region, fd, place->values, module->table.slots,
                                         shmprof_table_bytes(&module->table));
    module->half_moved |= result < 0 && has_mapped;
    return result;
}
