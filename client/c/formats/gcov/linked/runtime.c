/* Wrappers around libgcov.
 *
 * An attached module is hidden from libgcov. Any other module has to be prepared for it: counts
 * that a region has kept are subtracted, and the table's values are lent to it. libgcov's fork and
 * exec functions call the dump and the reset that are wrapped here. */
#include "core/holder.h"
#include "core/process.h"
#include "formats/gcov/gcov.h"
#include "memory/table.h"

void __real___gcov_init(const struct shmprof_gcov_object *object);
void __real___gcov_exit(void);
void __real___gcov_dump(void);
void __real___gcov_reset(void);
HIDDEN void __real___gcov_reset_int(void);

static void export_site(struct shmprof_module *module, struct shmprof_gcov_site *site) {
    uint64_t total, listed = 0;
    size_t number = distance(module->gcov.sites.start, site) / sizeof *site;
    struct shmprof_node *list = shmprof_table_list(&module->table, number, &total);
    if (!list)
        return;
    struct shmprof_node **end = &list;
    for (; *end; end = &(*end)->next) {
        listed += (*end)->count;
        site->length++;
    }
    *end = site->values; /* what callees that have no libshmprof have counted */
    site->values = list;
    site->total = (site->total + (int64_t)total) * (listed < total ? -1 : 1);
}

static void empty_site(UNUSED struct shmprof_module *module, struct shmprof_gcov_site *site) {
    zero_words(site, sizeof *site);
}

static void before_dump(struct shmprof_module *module) {
    if (module->gcov.root->flags & SHMPROF_GCOV_DUMPED)
        return;
    shmprof_gcov_visit_sites(module, export_site);
    module->gcov.arcs_before = shmprof_gcov_sum_of_arcs(module);
}

/* A dump sets the flag of each module that it reaches. Other threads may count meanwhile, so an
 * unchanged sum proves that no file was merged, but a changed one proves nothing. */
static void after_dump(struct shmprof_module *module) {
    if (module->gcov.root_flags & SHMPROF_GCOV_DUMPED)
        return;
    shmprof_gcov_visit_sites(module, empty_site);
    if (module->gcov.root->flags & SHMPROF_GCOV_DUMPED &&
        module->gcov.arcs_before != shmprof_gcov_sum_of_arcs(module))
        set_bits(&module->flags, SHMPROF_ENTRY_MERGED);
}

/* Set the flag to detect a reset, which clears it but skips libraries with their own list. */
static void before_reset(struct shmprof_module *module) {
    module->gcov.root->flags |= SHMPROF_GCOV_DUMPED;
}

static void after_reset(struct shmprof_module *module) {
    if (module->gcov.root->flags & SHMPROF_GCOV_DUMPED)
        module->gcov.root->flags = module->gcov.root_flags;
    else
        shmprof_follow_reset(module);
}

/* libgcov calls malloc, so it runs outside the lock. The load pairs with hold_if_free. */
static void around(void (*action)(void), void (*before)(struct shmprof_module *),
                   void (*after)(struct shmprof_module *)) {
    bool is_attached = load_acquire(&shmprof_gcc_module.holder) == HELD_BY_REGION;
    struct shmprof_process *process = is_attached ? NULL : shmprof_process_get();
    if (!process) {
        action();
        return;
    }
    shmprof_lock(process);
    for_each_module (module, process) {
        if (module->format == FORMAT_GCOV && shmprof_hold_for_stock(module) == HELD_BY_NOBODY) {
            module->gcov.wrapped_call = &process;
            module->gcov.root_flags = module->gcov.root->flags;
            shmprof_settle_for_stock(module);
            before(module);
        }
    }
    shmprof_unlock(process);
    action();
    shmprof_lock(process);
    for_each_module (module, process) {
        if (module->gcov.wrapped_call == &process) {
            module->gcov.wrapped_call = NULL;
            after(module);
            shmprof_release_from_stock(module);
        }
    }
    shmprof_unlock(process);
    shmprof_process_put();
}

HIDDEN void __wrap___gcov_init(const struct shmprof_gcov_object *object) {
    __real___gcov_init(object);
    shmprof_gcov_note_object(&shmprof_gcc_module, object);
}

HIDDEN void __wrap___gcov_dump(void) {
    around(__real___gcov_dump, before_dump, after_dump);
}

HIDDEN void __wrap___gcov_reset(void) {
    around(__real___gcov_reset, before_reset, after_reset);
}

HIDDEN void __wrap___gcov_reset_int(void) {
    around(__real___gcov_reset_int, before_reset, after_reset);
}

/* Every object's destructor calls this. The counters stay with the stock writer: an attach after
 * this would report them again. */
HIDDEN void __wrap___gcov_exit(void) {
    struct shmprof_module *module = &shmprof_gcc_module;
    enum shmprof_holder holder = shmprof_hold_for_stock(module);
    if (holder == HELD_BY_REGION)
        module->gcov.root->flags |= SHMPROF_GCOV_DUMPED;
    if (holder == HELD_BY_NOBODY) {
        if (module->place.origin)
            shmprof_under_lock(module, shmprof_settle_for_stock);
        before_dump(module);
    }
    __real___gcov_exit();
}
