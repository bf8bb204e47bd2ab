#include "memory/table.h"

#include "core/text.h"
#include "formats/format.h"
#include "memory/size.h"

size_t shmprof_table_bytes(const struct shmprof_table *table) {
    return table_space(table->sites * table->rows);
}

static size_t nodes_bytes(const struct shmprof_table *table) {
    return table->sites * table->rows * sizeof(struct shmprof_node);
}

uint64_t shmprof_table_rows_in(const char *text) {
    uint64_t rows;
    bool valid = text && shmprof_parse_number(&text, &rows) && !*text;
    return valid && rows <= SHMPROF_MAX_VALUES_PER_SITE ? rows : 0;
}

static uint64_t choose_rows(const struct shmprof_module *module) {
    uint64_t rows = shmprof_table_rows_in(shmprof_getenv("SHMPROF_VALUES"));
    if (module->format == FORMAT_GCOV)
        return rows ? rows : SHMPROF_GCOV_VALUES_PER_SITE;
    rows = rows ? rows : shmprof_table_rows_in(shmprof_getenv("LLVM_VP_MAX_NUM_VALS_PER_SITE"));
    return rows ? rows : SHMPROF_LLVM_VALUES_PER_SITE;
}

/* The first caller to write a field wins, so racing callers agree without waiting. Storing
 * `open_sites` publishes the table to the acquire loads here, in shmprof_table_list and in
 * try_count. The stores to `closed`, here and in shmprof_table_close, pair with the load here. */
bool shmprof_table_open(struct shmprof_module *module) {
    struct shmprof_table *table = &module->table;
    if (load_acquire(&table->open_sites) || load_acquire(&table->closed))
        return load_acquire(&table->open_sites);
    table->sites = shmprof_format_sites(module);
    compare_swap(&table->rows, &(uint64_t){0}, choose_rows(module));
    struct shmprof_slot *slots = NULL;
    if (table->sites)
        slots = sys_allocate(shmprof_table_bytes(table), MAP_PRIVATE);
    if (slots && !compare_swap(&table->slots, &(struct shmprof_slot *){NULL}, slots))
        sys_free(slots, shmprof_table_bytes(table));
    if (!load_acquire(&table->slots)) {
        store_release(&table->closed, true);
        return false;
    }
    store_release(&table->open_sites, table->sites);
    return true;
}

void shmprof_table_close(struct shmprof_table *table) {
    store_release(&table->closed, true);
    store_release(&table->open_sites, 0);
    sys_free(table->slots, shmprof_table_bytes(table));
    sys_free(table->nodes, nodes_bytes(table));
    table->slots = NULL;
    table->nodes = NULL;
}

/* Returns the key's slot, and evicts the least frequent value if the site is full. */
__attribute__((always_inline)) static inline struct shmprof_slot *
find_slot(const struct shmprof_table *table, struct shmprof_slot *first, uint64_t key) {
    struct shmprof_slot *least = first, *slot = first;
    uint64_t least_count = UINT64_MAX, stride = table->sites;
    for (uint64_t rows = table->rows; rows; rows--, slot += stride) {
        uint64_t found = load_relaxed(&slot->key);
        if (found == key)
            return slot;
        if (__builtin_expect(!found, 0) && (compare_swap(&slot->key, &found, key) || found == key))
            return slot;
        uint64_t count = load_relaxed(&slot->count);
        least = count < least_count ? slot : least;
        least_count = smaller(count, least_count);
    }
    /* Raise the error before changing the key, so that neither a reader nor a kill finds the old
     * count under the new key. Raise it again for what other threads added meanwhile. */
    fetch_max(&least->error, load_relaxed(&least->count));
    store_release(&least->key, key);
    fetch_max(&least->error, load_relaxed(&least->count));
    return least;
}

void shmprof_table_count(const struct shmprof_table *table, struct shmprof_slot *first,
                         uint64_t key, bool atomic) {
    count_once(&find_slot(table, first, key)->count, atomic);
}

void shmprof_table_add_to(const struct shmprof_table *table, struct shmprof_slot *slots) {
    for (size_t site = 0; table->slots && site < table->sites; site++) {
        for_each_slot_of (from, table, table->slots + site) {
            struct shmprof_slot *to = find_slot(table, slots + site, from->key);
            to->count += from->count;
            to->error += from->error;
            to->origin += from->origin;
        }
    }
}

void shmprof_table_clear(const struct shmprof_table *table) {
    for_each_slot (slot, table, table->slots)
        slot->count = slot->error = slot->origin = 0;
}

/* The nodes stay mapped while the module is loaded, since a stock runtime may be reading them. */
struct shmprof_node *shmprof_table_list(struct shmprof_table *table, size_t site, uint64_t *total) {
    *total = 0;
    if (site >= load_acquire(&table->open_sites) || !load_relaxed(&table->slots[site].key))
        return NULL;
    if (!table->nodes && !(table->nodes = sys_allocate(nodes_bytes(table), MAP_PRIVATE)))
        return NULL;
    struct shmprof_node *list = NULL, **end = &list;
    for_each_slot_of (slot, table, table->slots + site) {
        uint64_t count = load_relaxed(&slot->count), error = load_relaxed(&slot->error);
        *total += count;
        if (count <= error)
            continue;
        struct shmprof_node *node = table->nodes + (slot - table->slots);
        *node = (struct shmprof_node){slot->key ^ SHMPROF_KEY_MASK, count - error, NULL};
        *end = node;
        end = &node->next;
    }
    return list;
}
