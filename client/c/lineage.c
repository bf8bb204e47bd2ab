/* Attached, a child starts at zero, so work before the fork counts once. Source coverage derives
 * most lines by subtraction, which goes wrong in a function that the child leaves but did not
 * enter. So the parent adds its totals to its `inherited` array at each fork, and an export repairs
 * those functions from it. The totals include what the parent itself was born with.
 *
 * Unattached, a child keeps its parent's counts, as it does with the stock runtime. Any of the
 * family may attach later, so they share a record of how much of the common work has been reported.
 * The first to attach reports all that it has, and the others only the rest. That is exact while
 * each fork extends the history of the one before: a parent with its workers, or a chain. */
#include "lineage.h"

#include "swap.h"
#include "table.h"

#define BLOCK_WORDS 64 /* divides every page */

struct shmprof_family {
    uint64_t forks;
    uint64_t branched;
    uint64_t reported[]; /* for each word, and then for each slot */
};

static size_t family_size(const struct shmprof_module *module) {
    size_t slots = module->table.sites * module->table.rows;
    return sizeof(struct shmprof_family) + module->bytes + slots * sizeof(uint64_t);
}

/* at_fork and at_birth have a total for each word, and then the sum of each block's counters. */
static size_t totals_size(const struct shmprof_module *module) {
    return module->bytes + module->bytes / BLOCK_WORDS;
}

static void record_block(struct shmprof_module *module, const uint64_t *counters, size_t first,
                         const uint64_t *at_birth) {
    for (size_t i = first; i < first + BLOCK_WORDS; i++) {
        uint64_t total = decode_word(&module->place, i, load_relaxed(&counters[i - first]));
        module->at_fork[i] = total + (at_birth ? at_birth[i] : 0);
    }
}

typedef uint64_t pair __attribute__((vector_size(16), may_alias));

static void add_block(uint64_t *to, const uint64_t *from) {
#pragma GCC unroll 8
    for (size_t i = 0; i < BLOCK_WORDS / 2; i++)
        ((pair *)to)[i] += ((const pair *)from)[i];
}

/* This runs at every fork, so it touches as little as it can. Counts only grow, so a block whose
 * sum is the same has not changed. A block of zeros is never written, and so takes no memory. */
static void record_sums(struct shmprof_module *module, const struct shmprof_span *span,
                        const uint64_t *at_birth, uint64_t *inherited) {
    size_t words = module_words(module);
    for (size_t at = 0; at < span_words(span); at += BLOCK_WORDS) {
        const uint64_t *counters = span->start + at;
        size_t first = span->first + at;
        pair sums = {0, 0}, bits = {0, 0};
#pragma GCC unroll 8
        for (size_t i = 0; i < BLOCK_WORDS / 2; i++) {
            sums += ((const pair *)counters)[i];
            bits |= ((const pair *)counters)[i];
        }
        size_t sum_at = words + first / BLOCK_WORDS;
        uint64_t born_with = at_birth ? at_birth[sum_at] : 0;
        bool has_tags = is_tagged(bits[0] | bits[1]);
        uint64_t sum = has_tags ? UINT64_MAX / 2 : sums[0] + sums[1] + born_with;
        if (has_tags || sum != module->at_fork[sum_at]) {
            record_block(module, counters, first, at_birth);
            module->at_fork[sum_at] = sum;
        }
        /* Mostly the counters themselves are the totals, and they are in the cache already. */
        bool is_plain = !born_with && !module->place.corrections && !has_tags;
        if (inherited && sum)
            add_block(inherited + first, is_plain ? counters : module->at_fork + first);
    }
}

/* Words that are not sums can be reported twice without harm. */
static void record_totals(struct shmprof_module *module, const uint64_t *at_birth,
                          uint64_t *inherited) {
    for_each_span (span, module)
        if (span->rule == RULE_SUM)
            record_sums(module, span, at_birth, inherited);
}

/* Until the table is in a region, a slot's origin is its count at the last fork. */
static void record_common_work(struct shmprof_module *module) {
    record_totals(module, NULL, NULL);
    for_each_slot (slot, &module->table, module->table.slots)
        if (slot->origin != load_relaxed(&slot->count))
            slot->origin = load_relaxed(&slot->count);
}

static void join_family(struct shmprof_module *module) {
    if (!module->family) {
        module->family = sys_allocate(family_size(module), MAP_SHARED);
        module->family_serial = 0;
    }
    if (!module->family) {
        set_bits(&module->flags, SHMPROF_ENTRY_BRANCHED);
        return;
    }
    uint64_t forks = fetch_add(&module->family->forks, 1);
    if (forks != module->family_serial)
        store_release(&module->family->branched, 1);
    module->family_serial = forks + 1;
}

void shmprof_lineage_prepare(struct shmprof_module *module) {
    struct shmprof_place *place = &module->place;
    if ((place->entry && !place->inherited) || !fills_pages(module))
        return;
    if (!module->at_fork && !(module->at_fork = sys_allocate(totals_size(module), MAP_PRIVATE))) {
        set_bits(place->entry ? &place->entry->flags : &module->flags, SHMPROF_ENTRY_BRANCHED);
        return;
    }
    if (place->entry) {
        record_totals(module, module->at_birth, place->inherited);
        set_bits(&place->entry->flags, SHMPROF_ENTRY_INHERITED);
    } else {
        join_family(module);
        if (module->family && !shmprof_threaded())
            record_common_work(module);
    }
}

/* Other threads count on between the prepare handler and the fork, so each side takes its totals
 * afterwards. The parent's then hold work that is not the child's history, which makes a fork by
 * that child a branch. */
void shmprof_lineage_forked(struct shmprof_module *module, bool is_child) {
    if (!module->family || !shmprof_threaded())
        return;
    record_common_work(module);
    if (is_child)
        module->family_serial = 0;
}

void shmprof_lineage_born(struct shmprof_module *module) {
    sys_free(module->at_birth, totals_size(module));
    module->at_birth = module->at_fork;
    module->at_fork = NULL;
}

static void leave_family(struct shmprof_module *module) {
    sys_free(module->family, family_size(module));
    sys_free(module->at_fork, totals_size(module));
    module->family = NULL;
    module->at_fork = NULL;
}

/* Returns how much of the common work a relative has reported. The rest is now the caller's. */
static uint64_t claim_rest(uint64_t *shared, uint64_t common) {
    uint64_t reported = common ? load_relaxed(shared) : 0;
    while (reported < common && !compare_swap(shared, &reported, common))
        continue;
    return smaller(reported, common);
}

static void claim_values(struct shmprof_module *module) {
    const struct shmprof_place *place = &module->place;
    struct shmprof_slot *slots = place->earlier_values ? place->earlier_values : place->values;
    uint64_t *reported = module->family->reported + module_words(module);
    for_each_slot (slot, &module->table, slots)
        slot->origin = claim_rest(&reported[slot - slots], slot->origin);
}

void shmprof_lineage_claim(struct shmprof_module *module) {
    struct shmprof_family *family = module->family;
    struct shmprof_place *place = &module->place;
    if (!family)
        return;
    claim_values(module);
    uint32_t flags = 0;
    for (size_t i = 0; i < module_words(module); i++) {
        uint64_t reported = claim_rest(&family->reported[i], module->at_fork[i]);
        if (reported <= place->origin[i])
            continue;
        place->origin[i] = reported;
        flags |= load_acquire(&family->branched) ? SHMPROF_ENTRY_BRANCHED : 0;
        if (place->inherited) {
            place->inherited[i] = reported;
            flags |= SHMPROF_ENTRY_INHERITED;
        }
    }
    set_bits(&place->entry->flags, flags);
    leave_family(module);
}

void shmprof_lineage_forget(struct shmprof_module *module) {
    for_each_slot (slot, &module->table, module->family ? module->table.slots : NULL)
        slot->origin = 0;
    leave_family(module);
    sys_free(module->at_birth, totals_size(module));
    module->at_birth = NULL;
}
