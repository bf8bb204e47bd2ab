/* A plan says where a code object counts. It is attached to the code object itself, since code from
 * different files can compare equal, and is freed with it. Python is asked once per file. */
#ifndef SHMPROF_PYTHON_PLAN_H
#define SHMPROF_PYTHON_PLAN_H

#include "native.h"

/* What an opcode does, as shmprof.client.bytecode tells us. */
enum shmprof_op {
    OP_PLAIN,
    OP_CACHE,
    OP_EXTENDED,
    OP_RESUME,
    OP_YIELD,
    OP_HANDLER,
    OP_FORWARD,
    OP_BACKWARD,
    OP_UNDECIDED, /* a branch or a raise */
    OP_RETURN,
};

/* A frame that is running the code, and the line that it was last seen on. */
struct shmprof_visit {
    const PyFrameObject *frame;
    int line;
};

struct shmprof_plan {
    struct shmprof_module *module;
    uint64_t *words;
    bool counts, has_arcs;
    bool has_run;   /* it has been seen to run */
    bool is_spent;  /* some of its events have been disabled in this round */
    unsigned lines; /* the file's slots for lines */
    long entry;     /* the slot for its calls, or -1 */
    long waiting;   /* the slot for the rounds that found it on a stack, or -1 */
    int first_line;

    PyObject *code, *bytecode; /* the first is borrowed */
    const uint8_t *instructions;
    int size;     /* of those, in bytes */
    int *line_at; /* for each instruction, once that has been needed */
    struct shmprof_visit *visits;
    size_t visit_count, visit_room;
    struct shmprof_plan *next, **link;
};

struct shmprof_measuring {
    PyObject *admit; /* NULL: nothing is being measured */
    PyObject *was_running, *arming, *ignored;
    uint8_t ops[256];
};

HIDDEN extern struct shmprof_measuring shmprof_measuring;

/* Returns the plan of code that runs in `frame`, or in the current frame if that is NULL. The
 * result is NULL if the code is not measured, or if a signal handler of the program has raised an
 * exception. Both functions can run Python code, during which another thread may free any plan. */
HIDDEN struct shmprof_plan *shmprof_plan_find(PyObject *code, PyFrameObject *frame);
HIDDEN struct shmprof_plan *shmprof_plan_begin(struct shmprof_plan *plan, PyFrameObject *frame,
                                               bool from_its_start);

/* Does nothing the second time. A failure is recorded as a loss. */
HIDDEN bool shmprof_plan_read_bytecode(struct shmprof_plan *plan);

/* The plan that the code has now, or NULL. */
HIDDEN struct shmprof_plan *shmprof_plan_of(PyObject *code);

/* Enables the events of every spent plan again. */
HIDDEN void shmprof_plan_arm_again(void);

/* Whether code that has no plan will never get one, so that its events can be switched off. */
HIDDEN bool shmprof_plan_is_ruled_out(PyObject *code);

/* The line of the instruction at a byte offset, or 0. */
HIDDEN int shmprof_plan_line(struct shmprof_plan *plan, int offset);

static inline enum shmprof_op op_at(const struct shmprof_plan *plan, int offset) {
    bool exists = offset >= 0 && offset < plan->size;
    return exists ? shmprof_measuring.ops[plan->instructions[offset]] : OP_UNDECIDED;
}

#endif
