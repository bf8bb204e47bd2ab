#include "holder.h"

#include "gcov.h"
#include "lineage.h"
#include "swap.h"
#include "table.h"

static enum shmprof_holder claim(struct shmprof_module *module, enum shmprof_holder wanted) {
    uint32_t holder = HELD_BY_NOBODY;
    compare_swap(&module->holder, &holder, wanted);
    return holder;
}

bool shmprof_hold_for_region(struct shmprof_module *module) {
    enum shmprof_holder holder = claim(module, HELD_BY_REGION);
    if (holder == HELD_BY_NOBODY && module->format == FORMAT_GCOV)
        shmprof_gcov_hide(module);
    return holder != HELD_BY_STOCK_WRITER;
}

void shmprof_let_go_of_region(struct shmprof_module *module) {
    if (module->format == FORMAT_GCOV)
        shmprof_gcov_show(module);
    store_release(&module->holder, HELD_BY_NOBODY);
}

enum shmprof_holder shmprof_hold_for_stock(struct shmprof_module *module) {
    return claim(module, HELD_BY_STOCK_WRITER);
}

void shmprof_let_go_of_stock(struct shmprof_module *module) {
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
