/* This module's ties to libgcov.
 *
 * libgcov cannot see a module that is attached (see gcov.h). Any other has to be made ready for it:
 * counts that a region holds are taken out, and the table's values are lent to it. Its fork and
 * exec functions call the dump and the reset that are wrapped here. */
#include "gcov.h"
#include "holder.h"
#include "process.h"
#include "table.h"

void __real___gcov_init(const struct shmprof_gcov_object *object);
void __real___gcov_exit(void);
void __real___gcov_dump(void);
void __real___gcov_reset(void);
HIDDEN void __real___gcov_reset_int(void);

static void lend_site(struct shmprof_module *module, struct shmprof_gcov_site *site) {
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

static void empty_site(struct shmprof_module *module, struct shmprof_gcov_site *site) {
    (void)module;
    zero_words(site, sizeof *site);
}

static uint64_t sum_of_arcs(const struct shmprof_module *module) {
    uint64_t sum = 0;
    for (const uint64_t *word = module->spans[0].start; word < module->spans[0].end; word++)
        sum += load_relaxed(word);
    return sum;
}

static void before_dump(struct shmprof_module *module) {
    if (module->gcov.root->flags & SHMPROF_GCOV_DUMPED)
        return;
    shmprof_gcov_visit_sites(module, lend_site);
    module->gcov.arcs_before = sum_of_arcs(module);
}

/* A dump that reached the module has set its flag. Other threads count on meanwhile, so the sum
 * can tell only that no file was added. */
static void after_dump(struct shmprof_module *module) {
    if (module->gcov.root_flags & SHMPROF_GCOV_DUMPED)
        return;
    shmprof_gcov_visit_sites(module, empty_site);
    if (module->gcov.root->flags & SHMPROF_GCOV_DUMPED &&
        module->gcov.arcs_before != sum_of_arcs(module))
        set_bits(&module->flags, SHMPROF_ENTRY_MERGED);
}

/* A reset does not reach a library that has a list of its own. It clears this flag where it does.
 */
static void before_reset(struct shmprof_module *module) {
    module->gcov.root->flags |= SHMPROF_GCOV_DUMPED;
}

static void after_reset(struct shmprof_module *module) {
    if (module->gcov.root->flags & SHMPROF_GCOV_DUMPED)
        module->gcov.root->flags = module->gcov.root_flags;
    else
        shmprof_follow_reset(module);
}

/* libgcov calls malloc, so it runs outside the lock. */
static void around(void (*action)(void), void (*before)(struct shmprof_module *),
                   void (*after)(struct shmprof_module *)) {
    bool is_attached = load_acquire(&shmprof_twin.holder) == HELD_BY_REGION;
    struct shmprof_process *process = is_attached ? NULL : shmprof_process_get();
    if (!process) {
        action();
        return;
    }
    shmprof_lock(process);
    for_each_module (module, process) {
        if (module->format == FORMAT_GCOV && shmprof_hold_for_stock(module) == HELD_BY_NOBODY) {
            module->gcov.borrower = &process;
            module->gcov.root_flags = module->gcov.root->flags;
            shmprof_settle_for_stock(module);
            before(module);
        }
    }
    shmprof_unlock(process);
    action();
    shmprof_lock(process);
    for_each_module (module, process) {
        if (module->gcov.borrower == &process) {
            module->gcov.borrower = NULL;
            after(module);
            shmprof_let_go_of_stock(module);
        }
    }
    shmprof_unlock(process);
    shmprof_process_put();
}

HIDDEN void __wrap___gcov_init(const struct shmprof_gcov_object *object) {
    __real___gcov_init(object);
    shmprof_gcov_note_object(&shmprof_twin, object);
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
    struct shmprof_module *module = &shmprof_twin;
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
