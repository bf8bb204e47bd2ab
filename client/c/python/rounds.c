#include "rounds.h"

#include <time.h>

#include "core/process.h"
#include "formats/dynamic/dynamic.h"
#include "formats/format.h"
#include "record.h"

/* An event takes about 50 ns, so one that stays below this rate costs under 0.1%. */
#define HOT_EVENTS 32
#define HOT_NANOSECONDS 2000000
#define RATE_BITS 10

static const uint64_t never_asked;
struct shmprof_rounds shmprof_rounds = {&never_asked, 0};

/* Instructions that share a row add up, until the hot one is disabled. */
static struct rate {
    uint64_t events, since;
} rates[1 << RATE_BITS];

bool shmprof_round_is_hot(const struct shmprof_plan *plan, int offset) {
    uint64_t hash = ((uintptr_t)plan + ((uint64_t)offset << 40)) * 0x9e3779b97f4a7c15;
    struct rate *rate = &rates[hash >> (64 - RATE_BITS)];
    struct timespec time;
    if (rate->events++ % HOT_EVENTS || clock_gettime(CLOCK_MONOTONIC, &time) < 0)
        return false;
    uint64_t now = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
    bool is_hot = now - rate->since < HOT_NANOSECONDS;
    rate->since = is_hot ? 0 : now;
    return is_hot;
}

/* A function that waits in a call is in use, although none of its lines may run in this round. */
static void record_stack(PyThreadState *thread) {
    for (PyFrameObject *frame = PyThreadState_GetFrame(thread), *caller; frame; frame = caller) {
        PyObject *code = (PyObject *)PyFrame_GetCode(frame);
        const struct shmprof_plan *plan = shmprof_plan_of(code);
        if (plan && plan->waiting >= 0)
            count_once(&plan->words[plan->waiting], false);
        caller = PyFrame_GetBack(frame);
        Py_DecRef(code);
        Py_DecRef((PyObject *)frame);
    }
}

void shmprof_round_begin(void) {
    shmprof_rounds.begun = load_relaxed(shmprof_rounds.asked);
    if (!shmprof_measuring.admit)
        return;
    bool was_collecting = PyGC_Disable(); /* a finalizer could end a thread, or free a plan */
    shmprof_plan_arm_again();
    for_each_thread(thread) record_stack(thread);
    PyErr_Clear();
    if (was_collecting)
        PyGC_Enable();
}

PY_FUNCTION(follow_module, arguments) {
    struct shmprof_module *module;
    if (!PyArg_ParseTuple(arguments, "O&", shmprof_py_unwrap, &module))
        return NULL;
    shmprof_rounds.asked = module ? module->spans[0].start : &never_asked;
    shmprof_rounds.begun = load_relaxed(shmprof_rounds.asked);
    return none();
}

/* A child's module has a word of its own, and would miss a round that was asked of its parent. */
PY_FUNCTION(owe_round, unused) {
    shmprof_rounds.begun = UINT64_MAX;
    return none();
}

/* Before a fork, this spares each of many children the same work. */
PY_FUNCTION(arm_again, unused) {
    if (shmprof_measuring.admit)
        shmprof_plan_arm_again();
    return none();
}

PY_FUNCTION(begin_round, unused) {
    shmprof_round_begin();
    return none();
}

/* Both change when something other than this process's Python files begins to count. */
PY_FUNCTION(company, unused) {
    struct shmprof_process *process = shmprof_self.process;
    bool is_told = shmprof_rounds.asked != &never_asked;
    shmprof_lock(process);
    unsigned long others = shmprof_dynamic_count_others(process, "python");
    shmprof_unlock(process);
    unsigned long long told = is_told ? load_relaxed(shmprof_rounds.asked + 1) : 0;
    return Py_BuildValue("Kk", told, others);
}

PY_FUNCTION(describe_module, arguments) {
    struct shmprof_module *module;
    if (!PyArg_ParseTuple(arguments, "O&", shmprof_py_unwrap, &module))
        return NULL;
    if (!module)
        return none();
    PyObject *key = PyBytes_FromStringAndSize((const char *)module->claim.key, SHMPROF_KEY_SIZE);
    return Py_BuildValue("Nn", key, (Py_ssize_t)module->dynamic.words);
}

/* Each pair is a slot and what it has gained. A word keeps its count when a swap tags it. */
PY_FUNCTION(take_changes, arguments) {
    struct shmprof_module *module;
    PyObject *saved;
    if (!PyArg_ParseTuple(arguments, "O&Y", shmprof_py_unwrap, &module, &saved))
        return NULL;
    size_t size = (size_t)PyByteArray_Size(saved), changed = 0;
    size_t count = module ? smaller(module->dynamic.words, size / sizeof(uint64_t)) : 0;
    uint64_t *before = (uint64_t *)PyByteArray_AsString(saved);
    const uint64_t *words = count ? module->spans[0].start : before;
    if (!count || !__builtin_memcmp(words, before, count * sizeof *words))
        return none();
    for (size_t at = 0; at < count; at++)
        changed += words[at] != before[at];
    PyObject *result = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(changed * 2 * sizeof *words));
    if (!result)
        return NULL;
    const uint64_t mask = (UINT64_C(1) << SHMPROF_TAG_SHIFT) - 1;
    char *to = PyBytes_AsString(result);
    zero_words(to, changed * 2 * sizeof *words); /* another thread's swap can change the words */
    for (size_t at = 0; at < count && changed; at++) {
        uint64_t now = words[at];
        if (now == before[at])
            continue;
        uint64_t pair[2] = {at, (now & mask) - smaller(now & mask, before[at] & mask)};
        before[at] = now;
        copy_bytes(to + --changed * sizeof pair, pair, sizeof pair);
    }
    return result;
}

struct py_method shmprof_py_rounds[] = {
    PY_METHOD("follow_module", follow_module, PY_VARARGS, NULL),
    PY_METHOD("owe_round", owe_round, PY_NOARGS, NULL),
    PY_METHOD("arm_again", arm_again, PY_NOARGS, NULL),
    PY_METHOD("begin_round", begin_round, PY_NOARGS, NULL),
    PY_METHOD("company", company, PY_NOARGS, NULL),
    PY_METHOD("describe_module", describe_module, PY_VARARGS, NULL),
    PY_METHOD("take_changes", take_changes, PY_VARARGS, NULL),
    {NULL, NULL, 0, NULL},
};
