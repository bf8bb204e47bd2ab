#include "dynamic.h"

#include "format.h"
#include "lifecycle.h"
#include "log.h"
#include "placement.h"
#include "process.h"
#include "table.h"
#include "text.h"

static void destroy(struct shmprof_module *module) {
    shmprof_table_close(&module->table);
    sys_free(module->spans[0].start, module->dynamic.mapped);
}

/* One mapping has the words, the module, its path and its body. So nothing points into the copy of
 * the library that made it. */
static struct shmprof_module *make(struct shmprof_process *process,
                                   const struct shmprof_blueprint *blueprint) {
    size_t bytes = round_up(blueprint->words * sizeof(uint64_t), process->page_size);
    size_t path_size = smaller(shmprof_length(blueprint->path), SHMPROF_PATH_SIZE - 1);
    size_t mapped = bytes + sizeof(struct shmprof_module) + path_size + 1 + blueprint->body_size;
    uint64_t *words = sys_allocate(mapped, MAP_PRIVATE);
    if (!words)
        return NULL;
    struct shmprof_module *module = (struct shmprof_module *)(words + bytes / sizeof *words);
    struct shmprof_dynamic *dynamic = &module->dynamic;
    module->self = module;
    module->format = FORMAT_DYNAMIC;
    module->process = process;
    module->path = (char *)(module + 1);
    copy_bytes(module->path, blueprint->path, path_size);
    dynamic->body = (uint8_t *)module->path + path_size + 1;
    dynamic->body_size = blueprint->body_size;
    copy_bytes(dynamic->body, blueprint->body, blueprint->body_size);
    dynamic->words = blueprint->words;
    dynamic->sites = blueprint->slots;
    dynamic->mapped = mapped;
    shmprof_append(dynamic->format, sizeof dynamic->format, blueprint->format);
    shmprof_append(dynamic->segment, sizeof dynamic->segment,
                   blueprint->rule == RULE_SUM ? "counts" : "marks");
    module->spans[0] =
        (struct shmprof_span){words, (uint64_t *)module, dynamic->segment, blueprint->rule, 0};
    shmprof_format_prepare(module);
    module->table.rows = 1;
    if (blueprint->slots && !shmprof_table_open(module)) {
        destroy(module);
        return NULL;
    }
    shmprof_format_claim(module);
    return module;
}

/* Returns the process's module with the same manifest, which may now be this one, or NULL. */
static struct shmprof_module *enlist(struct shmprof_process *process,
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

int shmprof_dynamic_open(struct shmprof_process *process, const struct shmprof_blueprint *blueprint,
                         struct shmprof_module **module) {
    struct shmprof_module *made = make(process, blueprint);
    *module = NULL;
    if (!made) {
        shmprof_dynamic_drop(process);
        return shmprof_fail(process, -ENOMEM, "cannot count %s: out of memory", blueprint->path);
    }
    shmprof_lock(process);
    *module = enlist(process, made);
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
                        blueprint->path, (uint64_t)SHMPROF_MAX_DYNAMIC);
}

void shmprof_dynamic_drop(struct shmprof_process *process) {
    shmprof_lock(process);
    if (process->region.header)
        fetch_add(&process->region.header->dropped, 1);
    else
        process->missed++;
    shmprof_unlock(process);
}

void shmprof_dynamic_unload_all(struct shmprof_process *process) {
    for_each_module (module, process)
        if (is_dynamic(module))
            shmprof_placement_remove(module);
}
