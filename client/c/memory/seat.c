#include "memory/seat.h"

#include "core/descriptor.h"
#include "memory/file.h"
#include "memory/view.h"

#define UNIT ((uint64_t)SHMPROF_ENTRY_ALIGNMENT)
#define TURN_SHIFT 32

/* The low bits of an entry's turn. */
enum use { COUNTING, UNLOADED, FOUND, USE_BITS = 2 };

_Static_assert(sizeof(struct shmprof_header) + SHMPROF_SPARE_SEATS * sizeof(struct shmprof_seat) <=
                   UNIT,
               "the seats of an ordinary region lie in its header's page");

static struct shmprof_seat *seat_at(const struct shmprof_process *process, uint64_t number) {
    return (struct shmprof_seat *)(process->region.header + 1) + number;
}

static uint64_t most_seats(const struct shmprof_region *region) {
    return region->is_pool ? SHMPROF_POOL_SEATS : SHMPROF_SPARE_SEATS;
}

static uint32_t turn_for(const struct shmprof_process *process, enum use use) {
    return process->seat.turn << USE_BITS | use;
}

/* Returns false only if another process has the lock. */
static bool lock_seat(struct shmprof_region *region, uint64_t number) {
    struct flock lock = {
        .l_type = F_WRLCK, .l_start = (off_t)(SHMPROF_FIRST_SEAT_BYTE + number), .l_len = 1};
    return !region->is_pool ||
           sys(fcntl, shmprof_kept_fd(&region->file), F_SETLK, &lock) != -EAGAIN;
}

static uint64_t next_holder(uint64_t holder) {
    return ((holder >> TURN_SHIFT) + 1) << TURN_SHIFT | (uint32_t)sys(getpid, 0);
}

/* Copies the seat's bounds, and returns whether they fit the region. */
static bool sit(struct shmprof_process *process, uint64_t number, uint64_t holder) {
    const struct shmprof_seat *seat = seat_at(process, number);
    uint64_t start = load_relaxed(&seat->start) * UNIT;
    struct shmprof_own_seat *own = &process->seat;
    *own = (struct shmprof_own_seat){.start = start,
                                     .next_free = start + load_relaxed(&seat->used) * UNIT,
                                     .end = start + load_relaxed(&seat->size) * UNIT,
                                     .cursor = start,
                                     .number = (uint32_t)number,
                                     .turn = (uint32_t)(holder >> TURN_SHIFT),
                                     .untaken = load_relaxed(&seat->entries)};
    bool is_aligned = (start | own->next_free | own->end) % process->page_size == 0;
    return process->region.is_seated = start && is_aligned && own->next_free <= own->end &&
                                       own->end <= file_size(&process->region);
}

/* Each search starts one seat further on, where the oldest holder tends to be. */
bool shmprof_seat_take_free(struct shmprof_process *process) {
    struct shmprof_region *region = &process->region;
    uint64_t count = smaller(load_relaxed(&region->header->seats), most_seats(region));
    uint64_t first = fetch_add(&region->header->seatings, 1);
    for (uint64_t step = 0; step < count; step++) {
        uint64_t number = (first + step) % count, *word = &seat_at(process, number)->holder;
        uint64_t holder = load_acquire(word); /* pairs with the store in shmprof_seat_make */
        if (!(uint32_t)holder || sys_may_exist((uint32_t)holder) || !lock_seat(region, number))
            continue;
        uint64_t next = next_holder(holder);
        if (compare_swap(word, &holder, next) && sit(process, number, next))
            return true;
    }
    return false;
}

bool shmprof_seat_make(struct shmprof_process *process, uint64_t size) {
    struct shmprof_region *region = &process->region;
    uint64_t number = load_relaxed(&region->header->seats);
    uint64_t start = number < most_seats(region) ? shmprof_view_allocate(process, region, size) : 0;
    if (!start || (number = fetch_add(&region->header->seats, 1)) >= most_seats(region))
        return false;
    struct shmprof_seat *seat = seat_at(process, number);
    seat->start = (uint32_t)(start / UNIT);
    seat->size = (uint32_t)(size / UNIT);
    lock_seat(region, number);
    store_release(&seat->holder, next_holder(0));
    return sit(process, number, UINT64_C(1) << TURN_SHIFT);
}

void shmprof_seat_retire(struct shmprof_process *process) {
    store_release(&seat_at(process, process->seat.number)->holder, 0);
}

bool shmprof_seat_reserve(struct shmprof_process *process, uint64_t size) {
    const struct shmprof_own_seat *own = &process->seat;
    return size <= own->end - own->next_free &&
           shmprof_view_reach(process, &process->region, own->next_free + size);
}

/* The entry has its size before the seat has the entry, so a kill leaves a seat that can be walked.
 */
void shmprof_seat_append(struct shmprof_process *process, struct shmprof_entry *entry,
                         uint64_t size) {
    struct shmprof_own_seat *own = &process->seat;
    struct shmprof_seat *seat = seat_at(process, own->number);
    entry->size = (uint32_t)(size / UNIT);
    entry->turn = turn_for(process, COUNTING);
    own->next_free += size;
    store_release(&seat->used, (uint32_t)((own->next_free - own->start) / UNIT));
    seat->entries++;
}

/* Children of one parent want the same entries in the same order, so this seldom takes a step. */
uint64_t shmprof_seat_find(struct shmprof_module *module, const uint8_t *key) {
    struct shmprof_process *process = module->process;
    struct shmprof_own_seat *own = &process->seat;
    for (uint64_t seen = 0; own->untaken && seen < own->next_free - own->start;) {
        uint64_t offset = own->cursor < own->next_free ? own->cursor : own->start;
        struct shmprof_entry *entry = shmprof_view_at(&process->region, offset, sizeof *entry);
        uint64_t size = entry ? load_relaxed(&entry->size) * UNIT : 0;
        if (!size)
            break;
        own->cursor = offset + size;
        seen += size;
        uint32_t state = entry->flags & (SHMPROF_ENTRY_READY | SHMPROF_ENTRY_UNLOADED);
        bool is_unloaded = entry->turn == turn_for(process, UNLOADED);
        bool is_earlier = entry->turn >> USE_BITS != turn_for(process, COUNTING) >> USE_BITS;
        if (state == SHMPROF_ENTRY_READY && (is_earlier || is_unloaded) &&
            suits(entry, module, key)) {
            entry->turn = turn_for(process, is_unloaded ? COUNTING : FOUND);
            own->untaken--;
            return offset;
        }
    }
    return 0;
}

void shmprof_seat_count_run(struct shmprof_process *process, struct shmprof_entry *entry) {
    entry->more_runs += entry->turn == turn_for(process, FOUND);
    entry->turn = turn_for(process, COUNTING);
}

/* The entry may be another process's, which this one has had to share, or lie in an earlier region.
 */
void shmprof_seat_unload(struct shmprof_module *module) {
    struct shmprof_process *process = module->process;
    uint64_t offset = shmprof_view_offset(&process->region, module->place.entry);
    if (process->region.is_seated && offset >= process->seat.start && offset < process->seat.end) {
        module->place.entry->turn = turn_for(process, UNLOADED);
        process->seat.untaken++;
    }
}
