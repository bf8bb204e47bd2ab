#include "core/image.h"

#include <sys/auxv.h>

#include "core/text.h"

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

struct shmprof_module *shmprof_image_module(const struct dl_phdr_info *info) {
    uint32_t size;
    const uint8_t *note = find_note(info, "shmprof", SHMPROF_STATE_VERSION, &size);
    uintptr_t offset;
    if (!note || size != sizeof offset)
        return NULL;
    copy_bytes(&offset, note, sizeof offset);
    struct shmprof_module *module = (struct shmprof_module *)((uintptr_t)note + offset);
    return module->self == module || module->is_hidden ? module : NULL;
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
        shmprof_copy_path(module->path, SHMPROF_PATH_SIZE, loaded_as);
}

/* The results are virtual addresses in the file, before relocation. */
static void find_extent(const Elf64_Phdr *segments, size_t count, uintptr_t *start,
                        uintptr_t *end) {
    *start = UINTPTR_MAX;
    *end = 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type == PT_LOAD) {
            *start = smaller(*start, segment->p_vaddr);
            *end = segment->p_vaddr + segment->p_memsz;
        }
    }
}

void shmprof_image_describe(struct shmprof_module *module, const struct dl_phdr_info *info) {
    find_extent(info->dlpi_phdr, info->dlpi_phnum, &module->start, &module->end);
    module->start += info->dlpi_addr;
    module->end += info->dlpi_addr;
    bool has_interpreter = false;
    for (int i = 0; i < info->dlpi_phnum; i++)
        has_interpreter |= info->dlpi_phdr[i].p_type == PT_INTERP;
    uintptr_t entry_point = getauxval(AT_ENTRY);
    module->is_executable = entry_point >= module->start && entry_point < module->end;
    module->build_id = find_note(info, "GNU", NT_GNU_BUILD_ID, &module->build_id_size);
    find_path(module, info->dlpi_name, has_interpreter);
}

/* The linker defines this if the file's header is the start of the first segment. */
extern const Elf64_Ehdr __ehdr_start WEAK;

void shmprof_image_own_extent(uintptr_t *start, uintptr_t *end) {
    *start = shmprof_self.start;
    *end = shmprof_self.end;
    if (load_acquire(&shmprof_self.process) || !&__ehdr_start) /* pairs with add_module */
        return;
    uintptr_t header = (uintptr_t)&__ehdr_start;
    find_extent((const Elf64_Phdr *)(header + __ehdr_start.e_phoff), __ehdr_start.e_phnum, start,
                end);
    *end += header - *start;
    *start = header;
}
