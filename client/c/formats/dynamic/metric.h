/* Named counters and histograms. Each is a dynamic module, whose words shmprof_protocol.h
 * describes. Every change is one atomic addition to one word, so none needs a lock. */
#ifndef SHMPROF_METRIC_H
#define SHMPROF_METRIC_H

#include "core/state.h"

/* These two take the lock themselves. With no bounds, a histogram gets the default ones. */
HIDDEN int shmprof_metric_open_counter(struct shmprof_process *process, const char *name,
                                       const char *labels, struct shmprof_module **counter);
HIDDEN int shmprof_metric_open_histogram(struct shmprof_process *process, const char *name,
                                         const char *labels, const double *bounds, size_t count,
                                         struct shmprof_module **histogram);

/* For a caller that has checked and packed the body: up to 8 KiB, which end with the `bounds`. */
HIDDEN int shmprof_metric_open_body(struct shmprof_process *process, const char *name,
                                    const void *body, size_t size, size_t bounds,
                                    struct shmprof_module **metric);

static inline void metric_add_one(const struct shmprof_module *counter) {
    __atomic_fetch_add(&counter->spans[0].start[SHMPROF_METRIC_TOTAL], 1, __ATOMIC_RELAXED);
}

/* These return false if the amount could not be added to the total, which they record. */
HIDDEN bool shmprof_metric_add(const struct shmprof_module *counter, uint64_t amount);
HIDDEN bool shmprof_metric_add_real(const struct shmprof_module *metric, double amount);
HIDDEN bool shmprof_metric_observe(const struct shmprof_module *histogram, double value);

#endif
