#include "formats/gcov/clang/describe.h"

#include "formats/gcov/gcov.h"
#include "formats/gcov/object.h"

#define CHUNK_SIZE (UINT64_C(1) << 16)
#define OBJECT_SIZE                                                                                \
    (sizeof(struct shmprof_gcov_object) + SHMPROF_GCOV_KINDS_IN_11 * sizeof(void *) +              \
     sizeof(struct functions))
#define FUNCTION_SIZE (sizeof(struct function) + sizeof(struct array))

HIDDEN void __real_llvm_gcda_start_file(const char *path, uint32_t version, uint32_t stamp);
HIDDEN void __real_llvm_gcda_emit_function(uint32_t ident, uint32_t line_sum, uint32_t graph_sum);
HIDDEN void __real_llvm_gcda_emit_arcs(uint32_t length, uint64_t *counters);
HIDDEN void __real_llvm_gcda_summary_info(void);
HIDDEN void __real_llvm_gcda_end_file(void);

static struct chunk {
    struct chunk *earlier;
    size_t size, used;
} *newest_chunk;

static struct {
    enum { WRITING, COUNTING, RECORDING } mode;
    size_t object_count, function_count;
    char *free;
    const struct function **next_pointer;
    struct shmprof_gcov_object *object;
    struct functions *functions;
    struct function *function;
} pass;

void *shmprof_gcov_allocate(size_t size) {
    struct chunk *chunk = newest_chunk;
    if (!chunk || size > chunk->size - chunk->used) {
        size_t bytes = round_up(sizeof *chunk + size, CHUNK_SIZE);
        if (!(chunk = sys_allocate(bytes, MAP_PRIVATE)))
            return NULL;
        *chunk = (struct chunk){newest_chunk, bytes, sizeof *chunk};
        newest_chunk = chunk;
    }
    chunk->used += size;
    return (char *)chunk + chunk->used - size;
}

void shmprof_gcov_give_up(void) {
    static const struct shmprof_gcov_object UNDESCRIBED = {.version = SHMPROF_GCOV_BY_CLANG};
    shmprof_gcc_module.gcov.refused = &UNDESCRIBED;
}

bool shmprof_gcov_describe(void (*write)(void)) {
    pass.mode = COUNTING;
    pass.object_count = pass.function_count = 0;
    write();
    size_t pointers = pass.function_count * sizeof *pass.next_pointer;
    size_t rest = pass.object_count * OBJECT_SIZE + pass.function_count * FUNCTION_SIZE;
    void *room = shmprof_gcov_allocate(pointers + rest);
    if (room) {
        pass.mode = RECORDING;
        pass.next_pointer = room;
        pass.free = (char *)room + pointers;
        write();
    }
    pass.mode = WRITING;
    return room;
}

static void *take(size_t size) {
    pass.free += size;
    return pass.free - size;
}

HIDDEN void __wrap_llvm_gcda_start_file(const char *path, uint32_t version, uint32_t stamp) {
    if (pass.mode == WRITING) {
        __real_llvm_gcda_start_file(path, version, stamp);
    } else if (pass.mode == COUNTING) {
        pass.object_count++;
    } else {
        struct shmprof_gcov_object *object = pass.object = take(OBJECT_SIZE);
        object->version = version | SHMPROF_GCOV_BY_CLANG;
        object->stamp = stamp;
        object->path = path;
        object->mergers[0] = object; /* any pointer says that it has arcs */
        pass.functions = (struct functions *)(object->mergers + SHMPROF_GCOV_KINDS_IN_11);
        pass.functions->each = pass.next_pointer;
    }
}

HIDDEN void __wrap_llvm_gcda_emit_function(uint32_t ident, uint32_t line_sum, uint32_t graph_sum) {
    if (pass.mode == WRITING) {
        __real_llvm_gcda_emit_function(ident, line_sum, graph_sum);
    } else if (pass.mode == COUNTING) {
        pass.function_count++;
    } else {
        *pass.next_pointer++ = pass.function = take(FUNCTION_SIZE);
        *pass.function = (struct function){pass.object, ident, line_sum, graph_sum};
        pass.functions->count++;
    }
}

HIDDEN void __wrap_llvm_gcda_emit_arcs(uint32_t length, uint64_t *counters) {
    if (pass.mode == WRITING)
        __real_llvm_gcda_emit_arcs(length, counters);
    else if (pass.mode == RECORDING)
        pass.function->arrays[0] = (struct array){length, counters};
}

HIDDEN void __wrap_llvm_gcda_summary_info(void) {
    if (pass.mode == WRITING)
        __real_llvm_gcda_summary_info();
}

HIDDEN void __wrap_llvm_gcda_end_file(void) {
    if (pass.mode == WRITING)
        __real_llvm_gcda_end_file();
    else if (pass.mode == RECORDING)
        shmprof_gcov_add_object(&shmprof_gcc_module, pass.object);
}

static bool is_exiting;

static void before_unload(void) {
    is_exiting =
        shmprof_self.is_executable || (shmprof_self.process && shmprof_self.process->exiting);
}

/* At exit a sandbox may allow no system call, and another thread may still read the objects. */
static void after_unload(void) {
    while (newest_chunk && !is_exiting) {
        struct chunk *chunk = newest_chunk;
        newest_chunk = chunk->earlier;
        sys_free(chunk, chunk->size);
    }
}

/* The library leaves the process at priority 2, and destructors run from the highest down. */
static void (*const earlier_destructor)(void)
    __attribute__((section(".fini_array.00003"), used)) = before_unload;
static void (*const later_destructor)(void)
    __attribute__((section(".fini_array.00001"), used)) = after_unload;
