/* This process's values of its gauges. Each is a level: see level.h. The GIL guards all of it. */
#ifndef SHMPROF_PYTHON_GAUGE_H
#define SHMPROF_PYTHON_GAUGE_H

#include "core/state.h"

struct shmprof_gauge {
    struct shmprof_module *module;
    double value; /* the module's pages may be changing places, so this is the one to read */
    struct shmprof_gauge *next;
};

/* Finds or makes the gauge of a module, which starts at zero. Returns NULL if memory runs out. */
HIDDEN struct shmprof_gauge *shmprof_gauge_of(struct shmprof_module *module);

HIDDEN void shmprof_gauge_set(struct shmprof_gauge *gauge, double value);

HIDDEN extern bool shmprof_gauges_are_inherited;
HIDDEN void shmprof_gauges_start_again(void);

/* Call this before any use of a metric. As in prometheus_client, that is what gives a forked child
 * its own value of every gauge. A child that only runs another program has none. */
static inline void gauges_note_use(void) {
    if (shmprof_gauges_are_inherited)
        shmprof_gauges_start_again();
}

#endif
