#include "formats/dynamic/dynamic.h"

#include "core/attach.h"
#include "core/log.h"
#include "core/placement.h"
#include "core/process.h"
#include "core/text.h"
#include "formats/dynamic/level.h"
#include "formats/format.h"
#include "memory/table.h"

static void destroy(struct shmprof_module *module) {
    shmprof_table_close(&module->table);
    sys_free(module->spans[0].start, module->dynamic.mapped);
}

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
    if (spec->slots && !shmprof_table_open(module)) {
        destroy(module);
        return NULL;
    }
    shmprof_format_claim(module);
    return module;
}

/* Returns the process's module with the same manifest, which may now be this one, or NULL. */
static struct shmprof_module *find_or_add(struct shmprof_process *process,
                                          struct shmprof_module *module) {
    struct shmprof_module **last = &process->modules;
    size_t count = 0;
    for (; *last; last = &(*last)->next) {
        if (!is_dynamic(*last))
            continue;
        if (same_bytes(&(*last)->claim, &module->claim, sizeof module->claim))
            return *last;
        count++;
    }
    return count < SHMPROF_MAX_DYNAMIC ? *last = module : NULL;
}

int shmprof_dynamic_open(struct shmprof_process *process, const struct shmprof_spec *spec,
                         struct shmprof_module **module) {
    struct shmprof_module *made = make(process, spec);
    *module = NULL;
    if (!made) {
        shmprof_dynamic_drop(process);
        return shmprof_fail(process, -ENOMEM, "cannot count %s: out of memory", spec->path);
    }
    shmprof_lock(process);
    *module = find_or_add(process, made);
    if (*module == made && process->region.header)
        shmprof_placement_add_unused(made);
    shmprof_unlock(process);
    if (*module == made) {
        shmprof_follow_into_region(made);
        return 0;
    }
    destroy(made);
    if (*module)
        return 0;
    shmprof_dynamic_drop(process);
    return shmprof_fail(process, -E2BIG,
                        "cannot count %s: a process may have %lu named counters and Python files. "
                        "Use fewer label values, or a narrower source",
                        spec->path, (uint64_t)SHMPROF_MAX_DYNAMIC);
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
