#include "core/lanes.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "core/descriptor.h"
#include "memory/view.h"

#define BLOCK_WORDS 64

#ifdef __x86_64__
/* From asm/prctl.h and asm/hwcap2.h, which musl toolchains do not have. */
#define SET_GS 0x1001
#define GET_GS 0x1004
#define HAS_BASE_INSTRUCTIONS 2

/* The link looks for code that uses GS everywhere but in this section. */
#define USES_GS __attribute__((section("shmprof_gs"), noinline))

USES_GS uint32_t shmprof_lane_now(void) {
    uint64_t base = 0;
    if (getauxval(AT_HWCAP2) & HAS_BASE_INSTRUCTIONS)
        __asm__ volatile("rdgsbase %0" : "=r"(base));
    else
        sys(arch_prctl, GET_GS, &base);
    return base % SHMPROF_LANE_PAGE ? SHMPROF_LANES
                                    : (uint32_t)smaller(base / SHMPROF_LANE_PAGE, SHMPROF_LANES);
}

USES_GS bool shmprof_lane_enter(uint32_t lane) {
    uint64_t base = (uint64_t)lane * SHMPROF_LANE_PAGE;
    if (!(getauxval(AT_HWCAP2) & HAS_BASE_INSTRUCTIONS))
        return sys(arch_prctl, SET_GS, base) == 0;
    __asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
    return true;
}
#else
uint32_t shmprof_lane_now(void) {
    return SHMPROF_LANES;
}

bool shmprof_lane_enter(UNUSED uint32_t lane) {
    return false;
}
#endif

uint64_t shmprof_lanes_size(const struct shmprof_process *process) {
    uint64_t size = 0;
    for (const struct shmprof_module *module = process->modules; module; module = module->next)
        size += area_bytes(module);
    return size;
}

/* The `drained` page holds the negated counts that were already moved, so a row's pages add up to
 * what is still to be moved. The atomic exchange makes two concurrent callers safe. */
static void drain_block(uint64_t *lanes, uint32_t used, uint64_t *counters) {
    uint64_t sums[BLOCK_WORDS], *drained = lanes + SHMPROF_LANES * LANE_WORDS;
    for (size_t i = 0; i < BLOCK_WORDS; i++)
        sums[i] = load_relaxed(&lanes[i]);
    for (size_t lane = 1; lane < used; lane++)
        for (size_t i = 0; i < BLOCK_WORDS; i++)
            sums[i] += lanes[lane * LANE_WORDS + i];
    for (size_t i = 0; i < BLOCK_WORDS; i++)
        if (sums[i] && sums[i] + load_relaxed(&drained[i]))
            fetch_add(&counters[i],
                      sums[i] + __atomic_exchange_n(&drained[i], -sums[i], __ATOMIC_SEQ_CST));
}

void shmprof_lanes_drain(const struct shmprof_module *module) {
    for (size_t row = 0; row < lane_rows(module); row++)
        for (size_t at = 0; at < LANE_WORDS; at += BLOCK_WORDS)
            drain_block(module->area + row * ROW_WORDS + at, lanes_used(module),
                        module->spans[0].start + row * LANE_WORDS + at);
}

static void add_lanes(const uint64_t *lanes, size_t pages, size_t row, uint64_t *totals,
                      uint64_t *counters, uint64_t factor) {
    for (size_t i = 0; i < pages * LANE_WORDS; i++) {
        uint64_t word = load_relaxed(&lanes[i]) * factor;
        size_t at = row * LANE_WORDS + i % LANE_WORDS;
        if (word && totals)
            totals[at] += word;
        if (word && counters)
            fetch_add(&counters[at], word);
    }
}

void shmprof_lanes_add(const uint64_t *lanes, size_t pages, size_t row, uint64_t *counters) {
    add_lanes(lanes, pages, row, NULL, counters, 1);
}

/* Narrows [*first, *end), which are pages from `offset` on, to its first run of data. If lseek
 * fails, the range stays as it is. */
static void skip_holes(int fd, uint64_t offset, size_t *first, size_t *end) {
    long data = sys(lseek, fd, offset + *first * SHMPROF_LANE_PAGE, SEEK_DATA);
    if (data == -ENXIO)
        *first = *end;
    if (data < 0)
        return;
    *first = smaller(((uint64_t)data - offset) / SHMPROF_LANE_PAGE, *end);
    long hole = *first + 1 < *end ? sys(lseek, fd, data, SEEK_HOLE) : -1;
    if (hole > data)
        *end = smaller(((uint64_t)hole - offset) / SHMPROF_LANE_PAGE, *end);
}

/* Reading a hole of a memfd through a mapping would allocate it. In any other region, the lanes
 * that are in use have been allocated already. */
static void add_shared(const struct shmprof_module *module, const uint64_t *area, uint64_t *totals,
                       uint64_t *counters, uint64_t factor) {
    struct shmprof_region *region = &module->process->region;
    uint64_t offset = shmprof_view_offset(region, area_of(module, &module->place));
    int fd = region->is_memfd && offset ? shmprof_kept_fd(&region->file) : -1;
    size_t used = smaller(load_relaxed(&module->place.entry->lanes_used), SHMPROF_LANES);
    for (size_t row = 0; row < lane_rows(module); row++) {
        for (size_t first = 0, end; first < used; first = end) {
            end = used;
            if (fd >= 0)
                skip_holes(fd, offset + row * ROW_WORDS * sizeof *area, &first, &end);
            add_lanes(area + row * ROW_WORDS + first * LANE_WORDS, end - first, row, totals,
                      counters, factor);
        }
    }
}

void shmprof_lanes_add_shared(const struct shmprof_module *module, const uint64_t *area,
                              uint64_t *totals, uint64_t *counters) {
    add_shared(module, area, totals, counters, 1);
}

void shmprof_lanes_subtract_shared(const struct shmprof_module *module, uint64_t *totals) {
    add_shared(module, module->area, totals, NULL, UINT64_MAX);
}
