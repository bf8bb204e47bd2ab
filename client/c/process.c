#include "process.h"

#include <sys/auxv.h>

#include "directory.h"
#include "format.h"
#include "image.h"
#include "table.h"

static void enlist(struct shmprof_process *process, struct shmprof_module *module,
                   const struct dl_phdr_info *info) {
    if (!module->twin->self)
        module->twin = NULL;
    module->next = module->twin;
    for (struct shmprof_module *one = module; one; one = one->next) {
        shmprof_image_describe(one, info);
        shmprof_format_prepare(one);
        shmprof_table_open(one);
    }

    shmprof_lock(process);
    struct shmprof_module **last = &process->modules;
    while (*last)
        last = &(*last)->next;
    *last = module;
    process->copies++;
    shmprof_directory_add(process, module);
    if (module->twin)
        store_release(&module->twin->process, process);
    store_release(&module->process, process);
    shmprof_unlock(process);
}

struct search {
    struct shmprof_process *process;
    bool everyone;
};

static int find_process(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct search *search = argument;
    struct shmprof_module *module = shmprof_image_module(info);
    search->process = module ? load_acquire(&module->process) : NULL;
    return search->process != NULL;
}

static int enlist_newcomer(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct search *search = argument;
    struct shmprof_module *module = shmprof_image_module(info);
    if (module && !module->process && (search->everyone || module == &shmprof_self))
        enlist(search->process, module, info);
    return 0;
}

struct shmprof_process *shmprof_process_join(bool *created) {
    *created = false;
    if (shmprof_self.process)
        return shmprof_self.process;
    struct search search = {NULL, false};
    dl_iterate_phdr(find_process, &search);
    if (!search.process) {
        search.process = sys_allocate(sizeof *search.process, MAP_PRIVATE);
        if (!search.process)
            return NULL;
        search.process->page_size = getauxval(AT_PAGESZ);
        search.process->secure = getauxval(AT_SECURE);
        search.process->status = -ENOTCONN;
        search.process->connection.fd = search.process->region.file.fd = -1;
        search.everyone = *created = true;
    }
    dl_iterate_phdr(enlist_newcomer, &search);
    return shmprof_self.process;
}

void shmprof_process_unlist(struct shmprof_process *process) {
    struct shmprof_module **link = &process->modules;
    while (*link != &shmprof_self)
        link = &(*link)->next;
    *link = (shmprof_self.twin ? shmprof_self.twin : &shmprof_self)->next;
    shmprof_directory_remove(process, &shmprof_self);
}

bool shmprof_process_leave(struct shmprof_process *process) {
    /* Sequentially consistent, as in shmprof_process_get: either a user sees NULL, or we see it. */
    __atomic_store_n(&shmprof_self.process, NULL, __ATOMIC_SEQ_CST);
    if (fetch_add(&shmprof_self.users, 0))
        return false;
    shmprof_lock(process);
    bool last = --process->copies == 0;
    shmprof_unlock(process);
    return last;
}

struct shmprof_process *shmprof_process_get(void) {
    fetch_add(&shmprof_self.users, 1);
    struct shmprof_process *process = __atomic_load_n(&shmprof_self.process, __ATOMIC_SEQ_CST);
    if (!process)
        shmprof_process_put();
    return process;
}

void shmprof_process_put(void) {
    fetch_add(&shmprof_self.users, (uint32_t)-1);
}

enum { UNLOCKED, LOCKED, CONTENDED };

bool shmprof_mutex_try(uint32_t *mutex) {
    uint32_t expected = UNLOCKED;
    return compare_swap(mutex, &expected, LOCKED);
}

void shmprof_mutex_take(uint32_t *mutex) {
    if (!shmprof_mutex_try(mutex))
        while (__atomic_exchange_n(mutex, CONTENDED, __ATOMIC_SEQ_CST) != UNLOCKED)
            sys(futex, mutex, FUTEX_WAIT_PRIVATE, CONTENDED);
}

void shmprof_mutex_give(uint32_t *mutex) {
    if (__atomic_exchange_n(mutex, UNLOCKED, __ATOMIC_SEQ_CST) == CONTENDED)
        sys(futex, mutex, FUTEX_WAKE_PRIVATE, 1);
}

void shmprof_lock(struct shmprof_process *process) {
    uint64_t before = sys_block_signals(BLOCKABLE_SIGNALS);
    shmprof_mutex_take(&process->lock);
    process->saved_signals = before;
}

void shmprof_unlock(struct shmprof_process *process) {
    uint64_t before = process->saved_signals;
    shmprof_mutex_give(&process->lock);
    sys_restore_signals(before);
}

void shmprof_under_lock(struct shmprof_module *module, void (*action)(struct shmprof_module *)) {
    struct shmprof_process *process = shmprof_process_get();
    if (!process)
        return;
    shmprof_lock(process);
    action(module);
    shmprof_unlock(process);
    shmprof_process_put();
}
