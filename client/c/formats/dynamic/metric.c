#include "formats/dynamic/metric.h"

#include "core/log.h"
#include "core/swap.h"
#include "core/text.h"
#include "formats/dynamic/dynamic.h"
#include "formats/dynamic/labels.h"
#include "link/pack.h"

/* Half of what a reader accepts in a word. The other half is headroom for unchecked increments. */
#define TOTAL_LIMIT (UINT64_C(1) << (SHMPROF_TAG_SHIFT - 1))
#define BILLION 1000000000

#define BODY_SIZE                                                                                  \
    (128 + SHMPROF_NAME_SIZE + SHMPROF_LABELS_SIZE + SHMPROF_MAX_BOUNDS * sizeof(double))

/* Too large for the stack of the program's thread. */
struct scratch {
    struct shmprof_labels labels;
    uint8_t body[BODY_SIZE];
};

int shmprof_metric_open_body(struct shmprof_process *process, const char *name, const void *body,
                             size_t size, size_t bounds, struct shmprof_module **metric) {
    struct shmprof_spec spec = {.format = "metric",
                                .path = name,
                                .body = body,
                                .body_size = size,
                                .segment = "counts",
                                .words = SHMPROF_METRIC_BUCKETS + bounds + 1,
                                .may_share = true};
    return shmprof_dynamic_open(process, &spec, metric);
}

/* The bounds come last in the body, which is where an observation finds them. */
static int open_with(struct scratch *scratch, struct shmprof_process *process, const char *name,
                     const char *text, const double *bounds, size_t count,
                     struct shmprof_module **metric) {
    size_t length = name ? shmprof_length(name) : 0;
    if (length >= SHMPROF_NAME_SIZE || !shmprof_is_identifier(name, length))
        return shmprof_fail(process, -EINVAL,
                            "a metric's name has 1 to 255 ASCII letters, digits and underscores, "
                            "and does not start with a digit");
    if (!shmprof_labels_parse(&scratch->labels, text ? text : "", bounds ? "le" : NULL))
        return shmprof_fail(process, -EINVAL,
                            "the labels of %s are not valid: give up to 32, in up to 2047 bytes. "
                            "Keys follow the rules for names, must be unique, and must not start "
                            "with __. A histogram cannot have the key le",
                            name);
    struct shmprof_packer packer = {scratch->body, sizeof scratch->body, 0, NULL};
    shmprof_pack_map(&packer, 4);
    shmprof_pack_word(&packer, "version");
    shmprof_pack_number(&packer, SHMPROF_METRIC_VERSION);
    shmprof_pack_word(&packer, "name");
    shmprof_pack_bytes(&packer, name, length);
    shmprof_pack_word(&packer, "labels");
    shmprof_labels_pack(&scratch->labels, &packer);
    shmprof_pack_word(&packer, "bounds");
    shmprof_pack_bytes(&packer, bounds, count * sizeof *bounds);
    return shmprof_metric_open_body(process, name, scratch->body, packer.size, count, metric);
}

static int open_metric(struct shmprof_process *process, const char *name, const char *text,
                       const double *bounds, size_t count, struct shmprof_module **metric) {
    struct scratch *scratch = sys_allocate(sizeof *scratch, MAP_PRIVATE);
    if (!scratch) {
        shmprof_dynamic_drop(process);
        return shmprof_fail(process, -ENOMEM, "cannot open a named counter: out of memory");
    }
    int result = open_with(scratch, process, name, text, bounds, count, metric);
    sys_free(scratch, sizeof *scratch);
    return result;
}

int shmprof_metric_open_counter(struct shmprof_process *process, const char *name,
                                const char *labels, struct shmprof_module **counter) {
    *counter = NULL;
    return open_metric(process, name, labels, NULL, 0, counter);
}

int shmprof_metric_open_histogram(struct shmprof_process *process, const char *name,
                                  const char *labels, const double *bounds, size_t count,
                                  struct shmprof_module **histogram) {
    static const double SECONDS[] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10};
    if (!bounds) {
        bounds = SECONDS;
        count = sizeof SECONDS / sizeof *SECONDS;
    }
    *histogram = NULL;
    bool valid = count && count <= SHMPROF_MAX_BOUNDS;
    for (size_t i = 0; valid && i < count; i++)
        valid = __builtin_isfinite(bounds[i]) && (!i || bounds[i - 1] < bounds[i]);
    if (!valid)
        return shmprof_fail(process, -EINVAL,
                            "a histogram needs 1 to 256 finite bounds in increasing order");
    return open_metric(process, name, labels, bounds, count, histogram);
}

static bool refuse(uint64_t *words) {
    fetch_add(&words[SHMPROF_METRIC_REFUSED], 1);
    return false;
}

/* A word that grew into its tag would make the whole region unreadable. */
static bool add_whole(uint64_t *words, size_t total, uint64_t amount) {
    uint64_t word = load_relaxed(&words[total]);
    do {
        if (amount > TOTAL_LIMIT - smaller(word & SHMPROF_COUNT_MASK, TOTAL_LIMIT))
            return refuse(words);
    } while (amount && !compare_swap(&words[total], &word, word + amount));
    return true;
}

bool shmprof_metric_add(const struct shmprof_module *counter, uint64_t amount) {
    if (amount != 1)
        return add_whole(counter->spans[0].start, SHMPROF_METRIC_TOTAL, amount);
    metric_add_one(counter);
    return true;
}

/* Words may only grow, so nothing is carried from one to the next. A single word of billionths
 * would fill up within 10^8 additions, whereas three digits per word last for 10^13. */
bool shmprof_metric_add_real(const struct shmprof_module *metric, double amount) {
    uint64_t *words = metric->spans[0].start;
    size_t total = amount < 0 ? SHMPROF_METRIC_NEGATIVE : SHMPROF_METRIC_TOTAL;
    amount = __builtin_fabs(amount);
    if (!(amount < (double)TOTAL_LIMIT))
        return refuse(words);
    uint64_t whole = (uint64_t)(int64_t)amount;
    uint64_t fraction = (uint64_t)(int64_t)((amount - (double)whole) * BILLION + 0.5);
    if (!add_whole(words, total, whole + fraction / BILLION))
        return false;
    for (size_t part = SHMPROF_METRIC_PARTS - 1; part; part--, fraction /= 1000)
        if (fraction % 1000)
            __atomic_fetch_add(&words[total + part], fraction % 1000, __ATOMIC_RELAXED);
    return true;
}

bool shmprof_metric_observe(const struct shmprof_module *histogram, double value) {
    const struct shmprof_dynamic *dynamic = &histogram->dynamic;
    size_t low = 0, high = dynamic->words - SHMPROF_METRIC_BUCKETS - 1;
    const uint8_t *bounds = dynamic->body + dynamic->body_size - high * sizeof value;
    while (low < high) {
        size_t middle = (low + high) / 2;
        double bound;
        __builtin_memcpy(&bound, bounds + middle * sizeof bound, sizeof bound);
        if (value <= bound)
            high = middle;
        else
            low = middle + 1;
    }
    uint64_t *buckets = histogram->spans[0].start + SHMPROF_METRIC_BUCKETS;
    __atomic_fetch_add(&buckets[low], 1, __ATOMIC_RELAXED);
    return shmprof_metric_add_real(histogram, value);
}
