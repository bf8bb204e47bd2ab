#include "process.h"

#include <link.h>
#include <sys/auxv.h>

#include "text.h"

#define QUOTE_VALUE(macro) QUOTE(macro)
#define QUOTE(text) #text

/* The note holds the distance to this module's state. It needs no file and no exported symbol, so
 * it survives strip, version scripts and RTLD_DEEPBIND. */
/* clang-format off */
__asm__(".pushsection .note.shmprof,\"aR\",%note\n"
        ".balign 4\n"
        ".long 8, 8, " QUOTE_VALUE(SHMPROF_STATE_VERSION) "\n"
        ".asciz \"shmprof\"\n"
        ".quad shmprof_self - .\n"
        ".popsection");
/* clang-format on */

/* Tries every aligned position instead of walking from note to note, because mold mixes notes of
 * two alignments in one segment. */
static const uint8_t *find_note(const struct dl_phdr_info *info, const char *name, uint32_t type,
                                uint32_t *size) {
    size_t name_size = shmprof_length(name) + 1, head = sizeof(Elf64_Nhdr) + name_size;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        if (segment->p_type != PT_NOTE)
            continue;
        const uint8_t *start = (const uint8_t *)(info->dlpi_addr + segment->p_vaddr);
        for (size_t at = 0; at + head <= segment->p_memsz; at += 4) {
            const Elf64_Nhdr *note = (const Elf64_Nhdr *)(start + at);
            if (note->n_namesz == name_size && note->n_type == type &&
                same_bytes(note + 1, name, name_size) &&
                note->n_descsz <= segment->p_memsz - at - head) {
                *size = note->n_descsz;
                return start + at + head;
            }
        }
    }
    return NULL;
}

static struct shmprof_module *module_of(const struct dl_phdr_info *info) {
    uint32_t size;
    const uint8_t *note = find_note(info, "shmprof", SHMPROF_STATE_VERSION, &size);
    uintptr_t distance;
    if (!note || size != sizeof distance)
        return NULL;
    copy_bytes(&distance, note, sizeof distance);
    struct shmprof_module *module = (struct shmprof_module *)((uintptr_t)note + distance);
    return module->self == module ? module : NULL;
}

static void find_path(struct shmprof_module *module, const char *loaded_as, bool has_interpreter) {
    if (module->is_executable) {
        /* A program that was started as `ld.so PROGRAM` has the loader for its /proc/self/exe. */
        bool through_loader = has_interpreter && !getauxval(AT_BASE);
        if (!through_loader &&
            sys(readlinkat, AT_FDCWD, "/proc/self/exe", module->path, SHMPROF_PATH_SIZE - 1) > 0)
            return;
        loaded_as = (const char *)getauxval(AT_EXECFN);
    }
    if (loaded_as)
        shmprof_store_path(module->path, SHMPROF_PATH_SIZE, loaded_as);
}

static void enlist(struct shmprof_process *process, struct shmprof_module *module,
                   const struct dl_phdr_info *info) {
    module->bias = info->dlpi_addr;
    module->start = UINTPTR_MAX;
    bool has_interpreter = false;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        has_interpreter |= segment->p_type == PT_INTERP;
        if (segment->p_type == PT_LOAD) {
            module->start = smaller(module->start, module->bias + segment->p_vaddr);
            module->end = module->bias + segment->p_vaddr + segment->p_memsz;
        }
    }
    uintptr_t entry_point = getauxval(AT_ENTRY);
    module->is_executable = entry_point >= module->start && entry_point < module->end;
    module->build_id = find_note(info, "GNU", NT_GNU_BUILD_ID, &module->build_id_size);
    find_path(module, info->dlpi_name, has_interpreter);

    shmprof_lock(process);
    struct shmprof_module **last = &process->modules;
    while (*last)
        last = &(*last)->next;
    *last = module;
    process->copies++;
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
    struct shmprof_module *module = module_of(info);
    search->process = module ? load_acquire(&module->process) : NULL;
    return search->process != NULL;
}

static int enlist_newcomer(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct search *search = argument;
    struct shmprof_module *module = module_of(info);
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
    *link = shmprof_self.next;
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
