#include "core/process.h"

#include <sys/auxv.h>

#include "core/directory.h"
#include "core/image.h"
#include "core/lanes.h"
#include "core/threads.h"
#include "formats/format.h"
#include "memory/table.h"

static void add_module(struct shmprof_process *process, struct shmprof_module *module,
                       const struct dl_phdr_info *info) {
    if (!module->gcc_module->self)
        module->gcc_module = NULL;
    module->next = module->gcc_module;
    for (struct shmprof_module *one = module; one; one = one->next) {
        shmprof_image_describe(one, info);
        shmprof_format_prepare(one);
        shmprof_table_open(one);
    }

    shmprof_lock(process);
    shmprof_threads_join(process, module);
    if (process->has_lanes) {
        module->is_hidden = true;
        module->self = NULL;
    }
    if (module->handles_fork && !process->fork_handler)
        store_release(&process->fork_handler, module); /* pairs with before_fork */
    struct shmprof_module **last = &process->modules;
    while (*last)
        last = &(*last)->next;
    *last = module;
    process->copies++;
    shmprof_directory_add(process, module);
    /* These publish the module to find_process and to every lock-free load of `process`. The
     * second is also ordered against open_lane's update of lanes_used. */
    if (module->gcc_module)
        store_release(&module->gcc_module->process, process);
    __atomic_store_n(&module->process, process, __ATOMIC_SEQ_CST);
    shmprof_unlock(process);
}

struct search {
    struct shmprof_process *process;
    bool everyone;
};

static int find_process(struct dl_phdr_info *info, UNUSED size_t size, void *argument) {
    struct search *search = argument;
    struct shmprof_module *module = shmprof_image_module(info);
    search->process = module ? load_acquire(&module->process) : NULL;
    return search->process != NULL;
}

struct lane_support {
    bool has_host, has_old_copy;
};

/* A copy from the first release would move modules between regions and leave their lanes behind. */
static int check_lane_support(struct dl_phdr_info *info, UNUSED size_t size, void *argument) {
    struct lane_support *support = argument;
    const struct shmprof_module *module = shmprof_image_module(info);
    if (module && module->linked)
        support->has_host |= !!(module->linked->flags & SHMPROF_LINKED_HOSTS_LANES);
    support->has_old_copy |= module && !module->linked;
    return !support->has_host; /* the executable comes first */
}

static bool can_have_lanes(void) {
    struct lane_support support = {false, false};
    dl_iterate_phdr(check_lane_support, &support);
    return support.has_host && !support.has_old_copy && shmprof_lane_now() < SHMPROF_LANES;
}

static int add_if_new(struct dl_phdr_info *info, UNUSED size_t size, void *argument) {
    struct search *search = argument;
    struct shmprof_module *module = shmprof_image_module(info);
    if (module && !module->process && (search->everyone || module == &shmprof_self))
        add_module(search->process, module, info);
    return 0;
}

struct shmprof_process *shmprof_process_join(bool *created) {
    *created = false;
    if (shmprof_self.process) {
        /* The copy that added this module may be from a release that has no thread support. */
        if (!shmprof_self.has_joined_threads) {
            shmprof_lock(shmprof_self.process);
            shmprof_threads_join(shmprof_self.process, &shmprof_self);
            shmprof_unlock(shmprof_self.process);
        }
        return shmprof_self.process;
    }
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
        search.process->has_lanes = can_have_lanes();
        search.everyone = *created = true;
    }
    dl_iterate_phdr(add_if_new, &search);
    return shmprof_self.process;
}

void shmprof_process_unlist(struct shmprof_process *process) {
    struct shmprof_module **link = &process->modules;
    while (*link != &shmprof_self)
        link = &(*link)->next;
    *link = (shmprof_self.gcc_module ? shmprof_self.gcc_module : &shmprof_self)->next;
    shmprof_directory_remove(process, &shmprof_self);
}

bool shmprof_process_leave(struct shmprof_process *process) {
    /* Pairs with shmprof_process_get: either that caller sees NULL, or we see its `users` count. */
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

bool shmprof_lock_within(struct shmprof_process *process, uint64_t milliseconds) {
    uint64_t before = sys_block_signals(BLOCKABLE_SIGNALS);
    bool is_held = shmprof_mutex_try(&process->lock), may_wait = milliseconds > 0;
    while (!is_held && may_wait) {
        is_held = __atomic_exchange_n(&process->lock, CONTENDED, __ATOMIC_SEQ_CST) == UNLOCKED;
        may_wait = !is_held && sys(futex, &process->lock, FUTEX_WAIT_PRIVATE, CONTENDED,
                                   MILLISECONDS(milliseconds)) != -ETIMEDOUT;
    }
    if (is_held)
        process->saved_signals = before;
    else
        sys_restore_signals(before);
    return is_held;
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
