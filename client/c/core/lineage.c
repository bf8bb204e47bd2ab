/* The child of an attached process starts at zero, so work before the fork counts once. Source
 * coverage derives most lines by subtraction, which goes wrong in a function that the child leaves
 * but did not enter. So at each fork the parent adds its totals to its `inherited` array, from
 * which an export repairs those functions. The totals include the counts of the parent's own
 * ancestors.
 *
 * The child of an unattached process keeps its parent's counts, as with the stock runtime. Any
 * process of the tree may attach later, so they share a record of how much of their common work has
 * been reported. The first to attach reports all that it has, and the others only the rest. That is
 * exact as long as each fork extends the history of the previous one, as with a parent that forks
 * workers, or a chain of children. Otherwise the tree has branched. */
#include "core/lineage.h"

#include "core/lanes.h"
#include "core/swap.h"
#include "memory/table.h"

struct shmprof_process_tree {
    uint64_t forks;
    uint64_t branched;
    uint64_t reported[]; /* for each word, and then for each slot */
};

static size_t tree_size(const struct shmprof_module *module) {
    size_t slots = module->table.sites * module->table.rows;
    return sizeof(struct shmprof_process_tree) + module->bytes + slots * sizeof(uint64_t);
}

/* at_fork and from_parent have a total for each word, and then the sum of each block's counters. */
static size_t totals_size(const struct shmprof_module *module) {
    return module->bytes + module->bytes / BLOCK_WORDS;
}

static void record_block(struct shmprof_module *module, const uint64_t *counters, size_t first,
                         const uint64_t *from_parent) {
    for (size_t i = first; i < first + BLOCK_WORDS; i++) {
        uint64_t total = decode_word(&module->place, i, load_relaxed(&counters[i - first]));
        module->at_fork[i] = total + (from_parent ? from_parent[i] : 0);
    }
}

/* This runs at every fork, so it touches as little as it can. Counts only grow, so a block whose
 * sum is the same has not changed. A block of zeros is never written, and so takes no memory. */
static void record_sums(struct shmprof_module *module, const struct shmprof_span *span,
                        const uint64_t *from_parent, uint64_t *inherited) {
    size_t words = module_words(module);
    for (size_t at = 0; at < span_words(span); at += BLOCK_WORDS) {
        const uint64_t *counters = span->start + at;
        size_t first = span->first + at;
        word_pair sums = {0, 0}, bits = {0, 0};
#pragma GCC unroll 8
        for (size_t i = 0; i < BLOCK_WORDS / 2; i++) {
            sums += ((const word_pair *)counters)[i];
            bits |= ((const word_pair *)counters)[i];
        }
        size_t sum_at = words + first / BLOCK_WORDS;
        uint64_t parent_sum = from_parent ? from_parent[sum_at] : 0;
        bool has_tags = is_tagged(bits[0] | bits[1]);
        uint64_t sum = has_tags ? UINT64_MAX / 2 : sums[0] + sums[1] + parent_sum;
        if (has_tags || sum != module->at_fork[sum_at]) {
            record_block(module, counters, first, from_parent);
            module->at_fork[sum_at] = sum;
        }
        /* Usually the counters equal the totals, and they are already in the cache. */
        bool is_plain = !from_parent && !module->place.corrections && !has_tags;
        if (inherited && sum)
            add_block(inherited + first, is_plain ? counters : module->at_fork + first);
    }
}

/* Lanes in a region cannot be drained, since a reader would see their counts twice for a moment. */
static void record_with_lanes(struct shmprof_module *module, const uint64_t *from_parent,
                              uint64_t *inherited) {
    const struct shmprof_span *span = &module->spans[0];
    for (size_t i = 0; i < span_words(span); i++) {
        uint64_t total = decode_word(&module->place, i, load_relaxed(&span->start[i]));
        total += from_parent ? from_parent[i] : 0;
        if (module->at_fork[i] != total)
            module->at_fork[i] = total;
    }
    shmprof_lanes_add_shared(module, module->area, module->at_fork, NULL);
    for (size_t i = 0; i < span_words(span); i++)
        if (module->at_fork[i])
            inherited[i] += module->at_fork[i];
}

/* Words that are not sums can be reported twice without harm. */
static void record_totals(struct shmprof_module *module, const uint64_t *from_parent,
                          uint64_t *inherited) {
    for_each_span (span, module) {
        if (module->area && inherited && span == module->spans)
            record_with_lanes(module, from_parent, inherited);
        else if (span->rule == RULE_SUM)
            record_sums(module, span, from_parent, inherited);
    }
}

/* Until the table is in a region, a slot's origin is its count at the last fork. */
static void record_common_work(struct shmprof_module *module) {
    shmprof_lanes_drain(module);
    record_totals(module, NULL, NULL);
    for_each_slot (slot, &module->table, module->table.slots)
        if (slot->origin != load_relaxed(&slot->count))
            slot->origin = load_relaxed(&slot->count);
}

static void join_tree(struct shmprof_module *module) {
    if (!module->tree) {
        module->tree = sys_allocate(tree_size(module), MAP_SHARED);
        module->tree_serial = 0;
    }
    if (!module->tree) {
        set_bits(&module->flags, SHMPROF_ENTRY_BRANCHED);
        return;
    }
    uint64_t forks = fetch_add(&module->tree->forks, 1);
    if (forks != module->tree_serial)
        store_release(&module->tree->branched, 1); /* pairs with shmprof_lineage_deduct */
    module->tree_serial = forks + 1;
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
        record_totals(module, module->from_parent, place->inherited);
        set_bits(&place->entry->flags, SHMPROF_ENTRY_INHERITED);
    } else {
        join_tree(module);
        if (module->tree && !shmprof_threaded())
            record_common_work(module);
    }
}

/* Other threads keep counting between the prepare handler and the fork, so each side records its
 * totals afterwards. The parent's totals then include work that the child never had, so a later
 * fork by that child counts as a branch. */
void shmprof_lineage_forked(struct shmprof_module *module, bool is_child) {
    if (!module->tree || !shmprof_threaded())
        return;
    record_common_work(module);
    if (is_child)
        module->tree_serial = 0;
}

void shmprof_lineage_restarted(struct shmprof_module *module) {
    sys_free(module->from_parent, totals_size(module));
    module->from_parent = module->at_fork;
    module->at_fork = NULL;
}

static void discount_block(struct shmprof_module *module, const uint64_t *counters, size_t first) {
    uint64_t *totals = module->from_parent + first, sum = 0;
    for (size_t i = 0; i < BLOCK_WORDS; i++) {
        uint64_t count = decode_word(&module->place, first + i, counters[i]);
        totals[i] -= count;
        sum += count;
    }
    module->from_parent[module_words(module) + first / BLOCK_WORDS] -= sum;
}

void shmprof_lineage_discount(struct shmprof_module *module) {
    if (!module->place.inherited)
        return;
    if (!module->from_parent &&
        !(module->from_parent = sys_allocate(totals_size(module), MAP_PRIVATE))) {
        set_bits(&module->place.entry->flags, SHMPROF_ENTRY_BRANCHED);
        return;
    }
    uint64_t *totals = module->from_parent;
    for_each_span (span, module)
        for (size_t at = 0; span->rule == RULE_SUM && at < span_words(span); at += BLOCK_WORDS)
            if (bits_of_block(span->start + at))
                discount_block(module, span->start + at, span->first + at);
    if (module->area)
        shmprof_lanes_subtract_shared(module, totals);
}

static void leave_tree(struct shmprof_module *module) {
    sys_free(module->tree, tree_size(module));
    sys_free(module->at_fork, totals_size(module));
    module->tree = NULL;
    module->at_fork = NULL;
}

/* Returns how much of the common work another process has reported, and claims the rest. */
static uint64_t take_unreported(uint64_t *shared, uint64_t common) {
    return common ? smaller(fetch_max(shared, common), common) : 0;
}

static void deduct_values(struct shmprof_module *module) {
    const struct shmprof_place *place = &module->place;
    struct shmprof_slot *slots = place->earlier_values ? place->earlier_values : place->values;
    uint64_t *reported = module->tree->reported + module_words(module);
    for_each_slot (slot, &module->table, slots)
        slot->origin = take_unreported(&reported[slot - slots], slot->origin);
}

void shmprof_lineage_deduct(struct shmprof_module *module) {
    struct shmprof_process_tree *tree = module->tree;
    struct shmprof_place *place = &module->place;
    if (!tree)
        return;
    deduct_values(module);
    uint32_t flags = 0;
    for (size_t i = 0; i < module_words(module); i++) {
        uint64_t reported = take_unreported(&tree->reported[i], module->at_fork[i]);
        if (reported <= place->origin[i])
            continue;
        place->origin[i] = reported;
        flags |= load_acquire(&tree->branched) ? SHMPROF_ENTRY_BRANCHED : 0;
        if (place->inherited) {
            place->inherited[i] = reported;
            flags |= SHMPROF_ENTRY_INHERITED;
        }
    }
    set_bits(&place->entry->flags, flags);
    leave_tree(module);
}

void shmprof_lineage_forget(struct shmprof_module *module) {
    for_each_slot (slot, &module->table, module->tree ? module->table.slots : NULL)
        slot->origin = 0;
    leave_tree(module);
    sys_free(module->from_parent, totals_size(module));
    module->from_parent = NULL;
}
