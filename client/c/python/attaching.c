/* Attaching, detaching and making modules, for Python. */
#include "core/attach.h"
#include "core/lifecycle.h"
#include "core/log.h"
#include "core/process.h"
#include "core/settings.h"
#include "core/text.h"
#include "formats/dynamic/dynamic.h"
#include "memory/file.h"
#include "native.h"

bool shmprof_serves_interpreter = true;

struct description {
    char name[SHMPROF_NAME_SIZE], labels[SHMPROF_LABELS_SIZE];
    int32_t error;
    bool needs_switch, expects_modules;
};

static int describe(struct shmprof_process *process, const char *name, const char *labels,
                    struct description *before) {
    shmprof_lock(process);
    copy_bytes(before->name, process->name, sizeof before->name);
    copy_bytes(before->labels, process->labels, sizeof before->labels);
    before->error = process->description_error;
    before->needs_switch = process->needs_switch;
    before->expects_modules = process->expects_modules;
    int changed = shmprof_settings_describe(process, name, labels);
    if (changed >= 0 && (name || labels))
        process->description_error = 0;
    process->needs_switch |= changed > 0 && process->region.header;
    process->expects_modules = true;
    shmprof_unlock(process);
    if (changed < 0)
        return shmprof_fail(process, changed,
                            "a name has 1 to 255 bytes, and labels have up to 2047: shorten them");
    return 0;
}

static void restore(struct shmprof_process *process, const struct description *before) {
    shmprof_lock(process);
    shmprof_settings_describe(process, before->name, before->labels);
    process->description_error = before->error;
    process->needs_switch = before->needs_switch;
    process->expects_modules = before->expects_modules;
    shmprof_unlock(process);
}

/* With no path and no descriptor, a process that is attached stays with its daemon or region. */
static int attach_to(struct shmprof_process *process, const char *path, int fd) {
    if (fd >= 0)
        return shmprof_attach_by_connection(process, fd);
    if (path)
        return shmprof_attach_by_path(process, path);
    if (process->region.header)
        return 0;
    if (process->given_connection >= 0 || process->given_region >= 0)
        return shmprof_attach_from_env(process);
    return shmprof_attach_by_path(process, NULL);
}

/* For a process that was attached there already, under another description. */
static int switch_description(struct shmprof_process *process) {
    shmprof_lock(process);
    if (process->needs_switch && process->region.supplied) {
        if (process->region.header->pid == (uint32_t)sys(getpid, 0))
            shmprof_region_describe(process, &process->region);
        process->needs_switch = false;
    }
    bool needs_switch = process->needs_switch;
    shmprof_unlock(process);
    return needs_switch ? shmprof_attach_again(process) : 0;
}

/* With SHMPROF_RETRY a thread runs until the first attach or detach, and takes over from here.
 * Waiting does not mend a bad argument. */
static int leave_to_retries(struct shmprof_process *process, const char *path, int failure) {
    char absolute[SHMPROF_SOCKET_PATH_SIZE];
    if (!load_relaxed(&process->retry_ms) || failure == -EINVAL || failure == -ENAMETOOLONG ||
        (path && !shmprof_copy_path(absolute, sizeof absolute, path)))
        return failure;
    if (path) {
        shmprof_lock(process);
        copy_bytes(process->startup_socket, absolute, shmprof_length(absolute) + 1);
        process->given_connection = process->given_region = -1;
        shmprof_unlock(process);
    }
    return 0;
}

static int attach_as(struct shmprof_process *process, const char *path, int fd, const char *name,
                     const char *labels) {
    struct description before;
    bool can_wait = fd < 0 && !process->region.header;
    int result = describe(process, name, labels, &before);
    if (result == 0)
        result = attach_to(process, path, fd);
    if (result < 0 && can_wait)
        result = leave_to_retries(process, path, result);
    if (result == 0)
        result = switch_description(process);
    if (result < 0)
        restore(process, &before);
    else
        process->started = true; /* an instrumented extension must not attach anew */
    return result;
}

static int optional_bytes(PyObject *object, const char **bytes) {
    *bytes = object == &_Py_NoneStruct ? NULL : PyBytes_AsString(object);
    return *bytes || object == &_Py_NoneStruct;
}

PY_FUNCTION(attach, arguments) {
    const char *path, *name, *labels;
    int fd, result;
    if (!PyArg_ParseTuple(arguments, "O&iO&O&", optional_bytes, &path, &fd, optional_bytes, &name,
                          optional_bytes, &labels))
        return NULL;
    without_gil(result = attach_as(shmprof_self.process, path, fd, name, labels));
    return Py_BuildValue("iN", -result, shmprof_py_last_line());
}

PY_FUNCTION(detach, unused) {
    store_release(&shmprof_self.process->retry_ms, 0); /* pairs with the load in should_retry */
    shmprof_leave_region(shmprof_self.process);
    return none();
}

PY_FUNCTION(awaits_signal, unused) {
    return Py_BuildValue("i", shmprof_self.process->signal != 0);
}

PY_FUNCTION(awaited, unused) {
    struct shmprof_process *process = shmprof_self.process;
    return Py_BuildValue("(yyy)", process->startup_socket, process->name, process->labels);
}

PY_FUNCTION(attachment, unused) {
    struct shmprof_process *process = shmprof_self.process;
    if (!process->region.header)
        return none();
    return Py_BuildValue("((KK)yiyy)", (unsigned long long)process->region.file.device,
                         (unsigned long long)process->region.file.inode, process->socket_path,
                         process->connection.fd, process->name, process->labels);
}

/* A file has under two arcs for each line with code, on average. */
#define SLOTS_PER_LINE 4
#define SLOT_UNIT (SHMPROF_TABLE_UNIT / sizeof(struct shmprof_slot))
#define SPARE_SITES 4

PY_FUNCTION(open_module, arguments) {
    struct shmprof_spec spec = {.format = "python"};
    struct shmprof_module *module;
    PyObject *body;
    Py_ssize_t lines;
    if (!PyArg_ParseTuple(arguments, "ySsnn", &spec.path, &body, &spec.segment, &spec.words,
                          &lines))
        return NULL;
    spec.may_share = !shmprof_equal(spec.segment, "round"); /* the daemon writes to that one */
    if (lines) {
        size_t slots = (size_t)lines * SLOTS_PER_LINE;
        spec.slots = (slots / SLOT_UNIT + 1) * SLOT_UNIT;
        spec.shared_sites = (slots + (size_t)lines) / SHMPROF_BUNDLE_ROWS + SPARE_SITES;
    }
    spec.body = PyBytes_AsString(body);
    spec.body_size = (size_t)PyBytes_Size(body);
    without_gil(shmprof_dynamic_open(shmprof_self.process, &spec, &module));
    return shmprof_py_wrap(module);
}

PY_FUNCTION(report, arguments) {
    const char *text;
    int error;
    if (!PyArg_ParseTuple(arguments, "iy", &error, &text))
        return NULL;
    shmprof_fail(shmprof_self.process, -error, "%s", text);
    return none();
}

PY_FUNCTION(drop, unused) {
    shmprof_dynamic_drop(shmprof_self.process);
    return none();
}

struct py_method shmprof_py_attaching[] = {
    PY_METHOD("attach", attach, PY_VARARGS, NULL),
    PY_METHOD("detach", detach, PY_NOARGS, NULL),
    PY_METHOD("attachment", attachment, PY_NOARGS, NULL),
    PY_METHOD("awaits_signal", awaits_signal, PY_NOARGS, NULL),
    PY_METHOD("awaited", awaited, PY_NOARGS, NULL),
    PY_METHOD("open_module", open_module, PY_VARARGS, NULL),
    PY_METHOD("report", report, PY_VARARGS, NULL),
    PY_METHOD("drop", drop, PY_NOARGS, NULL),
    {NULL, NULL, 0, NULL},
};
