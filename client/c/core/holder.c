#include "core/holder.h"

#include "core/lanes.h"
#include "core/lineage.h"
#include "core/swap.h"
#include "formats/gcov/gcov.h"
#include "memory/table.h"

static enum shmprof_holder hold_if_free(struct shmprof_module *module, enum shmprof_holder wanted) {
    uint32_t holder = HELD_BY_NOBODY;
    compare_swap(&module->holder, &holder, wanted);
    return holder;
}

bool shmprof_hold_for_region(struct shmprof_module *module) {
    enum shmprof_holder holder = hold_if_free(module, HELD_BY_REGION);
    if (holder == HELD_BY_NOBODY && module->format == FORMAT_GCOV)
        shmprof_gcov_hide(module);
    return holder != HELD_BY_STOCK_WRITER;
}

void shmprof_release_from_region(struct shmprof_module *module) {
    if (module->format == FORMAT_GCOV)
        shmprof_gcov_show(module);
    /* Pairs with hold_if_free, and with the loads of `holder` in the runtime wrappers. */
    store_release(&module->holder, HELD_BY_NOBODY);
}

enum shmprof_holder shmprof_hold_for_stock(struct shmprof_module *module) {
    enum shmprof_holder holder = hold_if_free(module, HELD_BY_STOCK_WRITER);
    if (holder == HELD_BY_NOBODY)
        shmprof_lanes_drain(module);
    return holder;
}

void shmprof_release_from_stock(struct shmprof_module *module) {
    compare_swap(&module->holder, &(uint32_t){HELD_BY_STOCK_WRITER}, HELD_BY_NOBODY);
}

void shmprof_settle_for_stock(struct shmprof_module *module) {
    if (module->place.origin) {
        shmprof_swap_settle(module);
        shmprof_lineage_forget(module);
    }
}

void shmprof_follow_reset(struct shmprof_module *module) {
    __atomic_fetch_and(&module->flags, ~(uint32_t)SHMPROF_ENTRY_MERGED, __ATOMIC_SEQ_CST);
    shmprof_table_clear(&module->table);
    shmprof_lineage_forget(module);
}
