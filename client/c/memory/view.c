#include "memory/view.h"

#include "core/descriptor.h"
#include "memory/file.h"

/* A mapping grows by at least this share, because each move visits every module. */
#define GROWTH_DIVISOR 4

struct view {
    char *at;
    uint64_t start, size; /* what is mapped there */
    uint64_t end;         /* the offset that it cannot grow beyond */
};

/* Entries are placed in a pool only while it is the process's own region. */
static struct view view_of(const struct shmprof_region *region) {
    if (!region->is_pool)
        return (struct view){(char *)region->header, 0, region->size, file_size(region)};
    const struct shmprof_process *process =
        (const void *)((const char *)region - offsetof(struct shmprof_process, region));
    const struct shmprof_own_seat *seat = &process->seat;
    return (struct view){seat->window, seat->start, seat->mapped, seat->end};
}

void *shmprof_view_at(const struct shmprof_region *region, uint64_t offset, uint64_t size) {
    struct view view = view_of(region);
    uint64_t within = offset - view.start;
    bool fits = offset && offset % 8 == 0 && within <= view.size && size <= view.size - within;
    return fits ? view.at + within : NULL;
}

uint64_t shmprof_view_offset(const struct shmprof_region *region, const void *address) {
    struct view view = view_of(region);
    return distance(view.at, address) < view.size ? view.start + distance(view.at, address) : 0;
}

static void *moved(void *pointer, const struct view *from, char *to) {
    return distance(from->at, pointer) < from->size ? to + distance(from->at, pointer) : pointer;
}

static void move_place(struct shmprof_place *place, const struct view *from, char *to) {
    place->entry = moved(place->entry, from, to);
    place->live = moved(place->live, from, to);
    place->corrections = moved(place->corrections, from, to);
    place->origin = moved(place->origin, from, to);
    place->inherited = moved(place->inherited, from, to);
    place->values = moved(place->values, from, to);
    place->earlier_values = moved(place->earlier_values, from, to);
}

/* Replaces the view's mapping with a longer one. With a descriptor this avoids mremap, which a
 * sandbox need not allow for an attach. Without one, a seat is mapped by way of the header. */
static long remap(struct shmprof_region *region, const struct view *view, uint64_t size) {
    int fd = shmprof_kept_fd(&region->file);
    if (fd >= 0) {
        long at = sys_map_shared(NULL, size, fd, view->start);
        if (at >= 0)
            sys_free(view->at, view->size);
        return at;
    }
    if (view->at)
        return sys(mremap, view->at, view->size, size, MREMAP_MAYMOVE);
    long at = sys(mremap, region->header, 0, view->start + size, MREMAP_MAYMOVE);
    if (at < 0)
        return at;
    sys_free((void *)at, view->start);
    return at + (long)view->start;
}

bool shmprof_view_reach(struct shmprof_process *process, struct shmprof_region *region,
                        uint64_t end) {
    struct view view = view_of(region);
    if (end <= view.start + view.size || end > view.end)
        return end <= view.end;
    uint64_t size = larger(end - view.start, view.size + view.size / GROWTH_DIVISOR);
    size = smaller(round_up(size, process->page_size), view.end - view.start);
    long result = remap(region, &view, size);
    if (result < 0)
        return false;
    char *at = (char *)result;
    if (region->is_sparse)
        sys_keep_sparse(at, size);
    for (struct shmprof_module *module = view.at ? process->modules : NULL; module;
         module = module->next)
        move_place(&module->place, &view, at);
    if (region->is_pool) {
        process->seat.window = at;
        process->seat.mapped = size;
    } else {
        region->header = (struct shmprof_header *)at;
        region->unmapped_pages -= (uint32_t)((size - view.size) / SHMPROF_ENTRY_ALIGNMENT);
        region->size = size;
    }
    return true;
}

/* Children that share the region allocate too, so this uses compare-and-swap. */
uint64_t shmprof_view_allocate(struct shmprof_process *process, struct shmprof_region *region,
                               uint64_t size) {
    uint64_t start = load_relaxed(&region->header->used), whole = file_size(region);
    do {
        if (!start || start % process->page_size || start > whole || size > whole - start)
            return 0;
        if (!region->is_pool && !shmprof_view_reach(process, region, start + size))
            return 0;
    } while (!compare_swap(&region->header->used, &start, start + size));
    return start;
}

/* Without a descriptor, an old size of 0 makes mremap map the same pages once more. */
int shmprof_view_map_over(const struct shmprof_region *region, int fd, void *pages, void *target,
                          size_t size) {
    long result = fd >= 0 ? sys_map_shared(target, size, fd, shmprof_view_offset(region, pages))
                          : sys(mremap, pages, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, target);
    return result < 0 ? (int)result : 0;
}
