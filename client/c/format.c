#include "format.h"

#include "gcov.h"
#include "llvm.h"
#include "log.h"

#define MAX_BUILD_ID 64
#define MANIFEST_OVERHEAD 1024

static bool is_llvm(const struct shmprof_module *module) {
    return module->format == FORMAT_LLVM;
}

static void pack_body(const struct shmprof_module *module, struct shmprof_packer *packer) {
    if (is_dynamic(module))
        shmprof_pack_raw(packer, module->dynamic.body, module->dynamic.body_size);
    else
        (is_llvm(module) ? shmprof_llvm_body : shmprof_gcov_body)(module, packer);
}

static const char *name_of_format(const struct shmprof_module *module) {
    return is_dynamic(module) ? module->dynamic.format : is_llvm(module) ? "llvm" : "gcov";
}

void shmprof_format_prepare(struct shmprof_module *module) {
    if (is_llvm(module))
        shmprof_llvm_prepare(module);
    module->bytes = 0;
    for_each_span (span, module) {
        span->first = module->bytes / sizeof(uint64_t);
        module->bytes += span_bytes(span);
    }
    module->has_counters = module->bytes && !module->is_pending;
}

size_t shmprof_format_sites(const struct shmprof_module *module) {
    if (is_dynamic(module))
        return module->dynamic.sites;
    return is_llvm(module) ? shmprof_llvm_sites(module) : shmprof_gcov_sites(module);
}

int shmprof_format_check(struct shmprof_module *module) {
    if (is_dynamic(module))
        return 0;
    int result = is_llvm(module) ? shmprof_llvm_check(module) : shmprof_gcov_check(module);
    if (result < 0)
        return result;
    /* A page that the counters do not fill also holds other data, which must stay private. */
    if (!fills_pages(module))
        return shmprof_fail(module->process, -ENOEXEC,
                            "the counters of %s are not padded to whole pages: link it with "
                            "`shmprof cc`, or put `shmprof flags libs` last",
                            module->path);
    if (module->table.sites && !module->table.slots)
        return shmprof_fail(module->process, -ENOMEM,
                            "there was no address space for the value table of %s: raise the "
                            "limit, or lower SHMPROF_VALUES",
                            module->path);
    return 0;
}

bool shmprof_format_derives_lines(const struct shmprof_module *module) {
    return is_llvm(module) && shmprof_llvm_derives_lines(module);
}

size_t shmprof_format_manifest_bound(const struct shmprof_module *module) {
    if (is_dynamic(module))
        return MANIFEST_OVERHEAD + module->dynamic.body_size;
    return MANIFEST_OVERHEAD +
           (is_llvm(module) ? shmprof_llvm_body_bound(module) : shmprof_gcov_body_bound(module));
}

static void pack_layout(const struct shmprof_module *module, struct shmprof_packer *packer) {
    static const char RULES[][6] = {
        [RULE_SUM] = "sum", [RULE_OR] = "or", [RULE_AND] = "and", [RULE_FIRST] = "first"};
    uint8_t spans = 0;
    for_each_span (span, module)
        spans++;
    shmprof_pack_word(packer, "segments");
    shmprof_pack_map(packer, spans);
    for_each_span (span, module) {
        shmprof_pack_word(packer, span->segment);
        shmprof_pack_word(packer, RULES[span->rule]);
    }
    shmprof_pack_word(packer, "runs");
    shmprof_pack_array(packer, spans);
    for_each_span (span, module) {
        shmprof_pack_array(packer, 3);
        shmprof_pack_number(packer, span->first);
        shmprof_pack_number(packer, span_words(span));
        shmprof_pack_word(packer, span->segment);
    }
    shmprof_pack_word(packer, "sites");
    shmprof_pack_number(packer, module->table.sites);
    shmprof_pack_word(packer, "targets");
    shmprof_pack_truth(packer, is_llvm(module));
    shmprof_pack_word(packer, "ordinals");
    shmprof_pack_truth(packer, is_llvm(module) && shmprof_llvm_is_temporal(module));
}

void shmprof_format_manifest(const struct shmprof_module *module, struct shmprof_packer *packer) {
    shmprof_pack_map(packer, 9);
    shmprof_pack_word(packer, "version");
    shmprof_pack_number(packer, SHMPROF_MANIFEST_VERSION);
    shmprof_pack_word(packer, "format");
    shmprof_pack_word(packer, name_of_format(module));
    shmprof_pack_word(packer, "build_id");
    shmprof_pack_bytes(packer, module->build_id,
                       module->build_id_size <= MAX_BUILD_ID ? module->build_id_size : 0);
    pack_layout(module, packer);

    struct shmprof_packer measure = {NULL, 0, 0, NULL};
    pack_body(module, &measure);
    shmprof_pack_word(packer, "body");
    shmprof_pack_bytes_head(packer, measure.size);
    pack_body(module, packer);
}

/* The ELF build id alone would not do as a key: it can be absent, or set by hand. */
const struct shmprof_claim *shmprof_format_claim(struct shmprof_module *module) {
    if (!module->has_claim) {
        uint64_t lanes[2] = {0, 0};
        struct shmprof_packer digest = {NULL, 0, 0, lanes};
        shmprof_format_manifest(module, &digest);
        copy_bytes(module->claim.key, lanes, sizeof lanes);
        module->claim.manifest_size = digest.size;
        module->has_claim = true;
    }
    return &module->claim;
}
