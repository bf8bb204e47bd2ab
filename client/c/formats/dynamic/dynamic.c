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

/* One mapping has the words, the module, its path and its body. So nothing points into the copy of
 * the library that made it. */
static struct shmprof_module *make(struct shmprof_process *process,
                                   const struct shmprof_spec *spec) {
    size_t bytes = round_up(spec->words * sizeof(uint64_t), process->page_size);
    size_t path_size = smaller(shmprof_length(spec->path), SHMPROF_PATH_SIZE - 1);
    size_t mapped = bytes + sizeof(struct shmprof_module) + path_size + 1 + spec->body_size;
    uint64_t *words = sys_allocate(mapped, MAP_PRIVATE);
    if (!words)
        return NULL;
    struct shmprof_module *module = (struct shmprof_module *)(words + bytes / sizeof *words);
    struct shmprof_dynamic *dynamic = &module->dynamic;
    module->self = module;
    module->format = FORMAT_DYNAMIC;
    module->process = process;
    module->path = (char *)(module + 1);
    copy_bytes(module->path, spec->path, path_size);
    dynamic->body = (uint8_t *)module->path + path_size + 1;
    dynamic->body_size = spec->body_size;
    copy_bytes(dynamic->body, spec->body, spec->body_size);
    dynamic->words = spec->words;
    dynamic->sites = spec->slots;
    dynamic->mapped = mapped;
    shmprof_append(dynamic->format, sizeof dynamic->format, spec->format);
    shmprof_append(dynamic->segment, sizeof dynamic->segment, spec->segment);
    uint64_t rule = is_level_segment(dynamic->segment) ? RULE_FIRST : RULE_SUM;
    module->spans[0] = (struct shmprof_span){words, (uint64_t *)module, dynamic->segment, rule, 0};
    shmprof_format_prepare(module);
    module->table.rows = 1;
    module->table.sites = spec->slots;
    module->maker = (uint32_t)sys(getpid, 0); /* a child of _Fork runs no handler */
    shmprof_format_claim(module);
    return module;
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

/* Finds a module like `made`, or makes a member like it, or adds it to the process. `listed` gets
 * the module or the bundle that is new in the process's list. */
static int find_or_add(struct shmprof_module *made, const struct shmprof_spec *spec,
                       struct shmprof_module **found, struct shmprof_module **listed) {
    struct shmprof_module **last = &made->process->modules;
    size_t count = 0;
    for (; *last && !*found; last = &(*last)->next) {
        if ((*last)->bundle)
            *found = shmprof_bundle_find(*last, made);
        else if (is_dynamic(*last) && same_bytes(&(*last)->claim, &made->claim, sizeof made->claim))
            *found = *last;
        count += count_within(*last);
    }
    if (*found)
        return 0;
    if (count >= SHMPROF_MAX_DYNAMIC)
        return -E2BIG;
    if (spec->may_share && (*found = shmprof_bundle_add(made, spec->shared_sites, listed)))
        return 0;
    if (spec->slots && !shmprof_table_open(made))
        return -ENOMEM;
    *found = *listed = *last = made;
    return 0;
}

int shmprof_dynamic_open(struct shmprof_process *process, const struct shmprof_spec *spec,
                         struct shmprof_module **module) {
    struct shmprof_module *made = make(process, spec), *listed = NULL;
    *module = NULL;
    shmprof_lock(process);
    int result = made ? find_or_add(made, spec, module, &listed) : -ENOMEM;
    if (listed && process->region.header)
        shmprof_placement_add_unused(listed);
    if (result < 0)
        count_dropped(process, 1);
    shmprof_unlock(process);
    if (made && made != listed)
        sys_free(made->spans[0].start, made->dynamic.mapped);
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
