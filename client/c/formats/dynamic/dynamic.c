#include "formats/dynamic/dynamic.h"

#include "core/attach.h"
#include "core/log.h"
#include "core/placement.h"
#include "core/process.h"
#include "core/text.h"
#include "formats/dynamic/bundle.h"
#include "formats/dynamic/level.h"
#include "formats/format.h"
#include "memory/members.h"
#include "memory/table.h"

static size_t word_bytes(const struct shmprof_process *process, const struct shmprof_spec *spec) {
    return round_up(spec->words * sizeof(uint64_t), process->page_size);
}

/* Fills in a zeroed module, all but its claim. */
static void describe(struct shmprof_module *module, struct shmprof_process *process,
                     const struct shmprof_spec *spec, uint64_t *words) {
    struct shmprof_dynamic *dynamic = &module->dynamic;
    module->self = module;
    module->format = FORMAT_DYNAMIC;
    module->process = process;
    module->path = (char *)spec->path;
    dynamic->body = (uint8_t *)spec->body;
    dynamic->body_size = spec->body_size;
    dynamic->words = spec->words;
    dynamic->sites = spec->slots;
    shmprof_append(dynamic->format, sizeof dynamic->format, spec->format);
    shmprof_append(dynamic->segment, sizeof dynamic->segment, spec->segment);
    uint64_t rule = is_level_segment(dynamic->segment) ? RULE_FIRST : RULE_SUM;
    uint64_t *end = (uint64_t *)((uintptr_t)words + word_bytes(process, spec));
    module->spans[0] = (struct shmprof_span){words, end, dynamic->segment, rule, 0};
    shmprof_format_prepare(module);
    module->table.rows = 1;
    module->table.sites = spec->slots;
}

/* One mapping has the words, the module, its path and its body. So nothing points into the copy of
 * the library that made it. */
static struct shmprof_module *make(const struct shmprof_module *draft,
                                   const struct shmprof_spec *spec) {
    size_t bytes = word_bytes(draft->process, spec);
    size_t path_size = smaller(shmprof_length(spec->path), SHMPROF_PATH_SIZE - 1);
    size_t mapped = bytes + sizeof *draft + path_size + 1 + spec->body_size;
    uint64_t *words = sys_allocate(mapped, MAP_PRIVATE);
    if (!words)
        return NULL;
    struct shmprof_module *module = (struct shmprof_module *)(words + bytes / sizeof *words);
    describe(module, draft->process, spec, words);
    module->path = (char *)(module + 1);
    copy_bytes(module->path, spec->path, path_size);
    module->dynamic.body = (uint8_t *)module->path + path_size + 1;
    copy_bytes(module->dynamic.body, spec->body, spec->body_size);
    module->dynamic.mapped = mapped;
    module->maker = draft->maker;
    module->claim = draft->claim;
    module->has_claim = true;
    if (!spec->slots || shmprof_table_open(module))
        return module;
    sys_free(words, mapped);
    return NULL;
}

static size_t count_within(const struct shmprof_module *module) {
    return module->bundle ? module->bundle->used.members : is_dynamic(module);
}

size_t shmprof_dynamic_count_others(const struct shmprof_process *process, const char *format) {
    size_t count = 0;
    for_each_module (module, process) {
        if (!is_dynamic(module))
            count++;
        else if (!shmprof_equal(module->dynamic.format, format))
            count += count_within(module);
    }
    return count;
}

/* Finds a module with this manifest, or makes one or a member. `listed` gets the module or the
 * bundle that is new in the process's list. */
static int find_or_add(struct shmprof_process *process, const struct shmprof_spec *spec,
                       struct shmprof_module **found, struct shmprof_module **listed) {
    static struct shmprof_module draft; /* guarded by the lock, and too large for the stack */
    zero_words(&draft, sizeof draft);
    describe(&draft, process, spec, NULL);
    draft.maker = (uint32_t)sys(getpid, 0); /* a child of _Fork runs no handler */
    shmprof_format_claim(&draft);

    struct shmprof_module **last = &process->modules;
    size_t count = 0;
    for (; *last && !*found; last = &(*last)->next) {
        if ((*last)->bundle)
            *found = shmprof_bundle_find(*last, &draft);
        else if (is_dynamic(*last) && same_bytes(&(*last)->claim, &draft.claim, sizeof draft.claim))
            *found = *last;
        count += count_within(*last);
    }
    if (*found)
        return 0;
    if (count >= SHMPROF_MAX_DYNAMIC)
        return -E2BIG;
    if (!spec->may_share || !(*found = shmprof_bundle_add(&draft, spec->shared_sites, listed)))
        *found = *listed = *last = make(&draft, spec);
    return *found ? 0 : -ENOMEM;
}

int shmprof_dynamic_open(struct shmprof_process *process, const struct shmprof_spec *spec,
                         struct shmprof_module **module) {
    struct shmprof_module *listed = NULL;
    *module = NULL;
    shmprof_lock(process);
    int result = find_or_add(process, spec, module, &listed);
    if (listed && process->region.header)
        shmprof_placement_add_unused(listed);
    if (result < 0)
        count_dropped(process, 1);
    shmprof_unlock(process);
    if (listed)
        shmprof_follow_into_region(listed);
    if (result == -E2BIG)
        return shmprof_fail(process, result,
                            "cannot count %s: a process may have %lu named counters and Python "
                            "files. Use fewer label values, or a narrower source",
                            spec->path, (uint64_t)SHMPROF_MAX_DYNAMIC);
    return result < 0 ? shmprof_fail(process, result, "cannot count %s: out of memory", spec->path)
                      : 0;
}

void shmprof_dynamic_drop(struct shmprof_process *process) {
    shmprof_lock(process);
    count_dropped(process, 1);
    shmprof_unlock(process);
}

void shmprof_dynamic_unload_all(struct shmprof_process *process) {
    for_each_module (module, process)
        if (is_dynamic(module))
            shmprof_placement_remove(module);
}
