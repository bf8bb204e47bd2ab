/* The link has decoded the code and counted the increments that it rewrote. Here they are found by
 * their bytes and their target, and changed only if exactly that many are found. A false match, or
 * a debugger's breakpoint on a real one, leaves all of them alone. */
#include "core/relock.h"

#include "core/lanes.h"

#define GS_PREFIX 0x65
#define LOCK_PREFIX 0xf0
#define DISPLACEMENT_AT 4 /* after the prefix, REX, the opcode and ModRM */

typedef int32_t displacement __attribute__((aligned(1), may_alias));

/* The length of a 64-bit inc, dec, add or sub on %gs:offset(%rip), or 0. */
static size_t increment_length(const uint8_t *code) {
    if (code[0] != GS_PREFIX || (code[1] & 0xfb) != 0x48 || (code[3] & 0xc7) != 0x05)
        return 0;
    size_t length = DISPLACEMENT_AT + sizeof(displacement);
    switch (code[2]) {
    case 0xff:
    case 0x01:
    case 0x29:
        return length;
    case 0x83:
        return length + 1;
    case 0x81:
        return length + 4;
    default:
        return 0;
    }
}

/* The compiler's word for an address in lane 0 of the module or its GCC module, or NULL. */
static const uint64_t *counter_for(const struct shmprof_module *module, const uint8_t *address) {
    for (; module; module = module->gcc_module) {
        size_t offset = distance(module->area, address), word = offset / sizeof(uint64_t);
        if (offset < area_bytes(module) && word % ROW_WORDS < LANE_WORDS)
            return module->spans[0].start + word / ROW_WORDS * LANE_WORDS + word % ROW_WORDS;
    }
    return NULL;
}

enum change { NOTHING, PREFIX, PREFIX_AND_TARGET };

/* Returns the number of increments found. The instruction is valid after each of the two stores. */
static uint64_t visit(const struct shmprof_module *module, uint8_t *code, const uint8_t *last,
                      enum change change) {
    uint64_t found = 0;
    while (code <= last) {
        size_t length = increment_length(code);
        volatile displacement *offset = (displacement *)(code + DISPLACEMENT_AT);
        const uint64_t *counter = length ? counter_for(module, code + length + *offset) : NULL;
        if (counter && change != NOTHING)
            *(volatile uint8_t *)code = LOCK_PREFIX;
        if (counter && change == PREFIX_AND_TARGET)
            *offset = (int32_t)distance(code + length, counter);
        found += counter != NULL;
        code += counter ? length : 1;
    }
    return found;
}

bool shmprof_relock(const struct shmprof_module *module, bool may_be_running) {
    const struct shmprof_linked *linked = module->linked;
    uint8_t *first = (uint8_t *)((intptr_t)linked + linked->first_increment);
    uint8_t *last = (uint8_t *)((intptr_t)linked + linked->last_increment);
    uintptr_t start = (uintptr_t)first & ~(uintptr_t)(SHMPROF_LANE_PAGE - 1);
    size_t size = (uintptr_t)last + DISPLACEMENT_AT + sizeof(displacement) - start;
    /* The pages stay executable throughout, because this very function may lie in them. */
    if (visit(module, first, last, NOTHING) != linked->increments ||
        sys(mprotect, start, size, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
        return false;
    visit(module, first, last, may_be_running ? PREFIX : PREFIX_AND_TARGET);
    sys(mprotect, start, size, PROT_READ | PROT_EXEC);
    return true;
}
