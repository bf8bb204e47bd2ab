/* Attaching, detaching and making modules, for Python. */
#include "attach.h"
#include "dynamic.h"
#include "lifecycle.h"
#include "log.h"
#include "native.h"
#include "process.h"
#include "region.h"
#include "settings.h"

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
static int reach(struct shmprof_process *process, const char *path, int fd) {
    if (fd >= 0)
        return shmprof_attach_by_connection(process, fd);
    if (path)
        return shmprof_attach_by_path(process, path);
    if (process->region.header)
        return 0;
    if (process->given_connection >= 0 || process->given_region >= 0)
        return shmprof_attach_as_told(process);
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

static int attach_as(struct shmprof_process *process, const char *path, int fd, const char *name,
                     const char *labels) {
    struct description before;
    int result = describe(process, name, labels, &before);
    if (result == 0)
        result = reach(process, path, fd);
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

static PyObject *attach(PyObject *self, PyObject *arguments) {
    (void)self;
    const char *path, *name, *labels;
    int fd, result;
    if (!PyArg_ParseTuple(arguments, "O&iO&O&", optional_bytes, &path, &fd, optional_bytes, &name,
                          optional_bytes, &labels))
        return NULL;
    without_gil(result = attach_as(shmprof_self.process, path, fd, name, labels));
    return Py_BuildValue("iN", -result, shmprof_py_last_line());
}

static PyObject *detach(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    shmprof_leave_region(shmprof_self.process);
    return none();
}

static PyObject *is_waiting(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    return Py_BuildValue("(ii)", shmprof_self.process->signal != 0,
                         shmprof_self.process->retry_ms != 0);
}

static PyObject *attachment(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    struct shmprof_process *process = shmprof_self.process;
    if (!process->region.header)
        return none();
    return Py_BuildValue("((KK)yiyy)", (unsigned long long)process->region.file.device,
                         (unsigned long long)process->region.file.inode, process->socket_path,
                         process->connection.fd, process->name, process->labels);
}

static PyObject *open_module(PyObject *self, PyObject *arguments) {
    (void)self;
    struct shmprof_blueprint blueprint = {.format = "python"};
    struct shmprof_module *module;
    PyObject *body;
    int counts;
    if (!PyArg_ParseTuple(arguments, "ySpnn", &blueprint.path, &body, &counts, &blueprint.words,
                          &blueprint.slots))
        return NULL;
    blueprint.body = PyBytes_AsString(body);
    blueprint.body_size = (size_t)PyBytes_Size(body);
    blueprint.rule = counts ? RULE_SUM : RULE_OR;
    without_gil(shmprof_dynamic_open(shmprof_self.process, &blueprint, &module));
    return shmprof_py_wrap(module);
}

static PyObject *report(PyObject *self, PyObject *arguments) {
    (void)self;
    const char *text;
    int error;
    if (!PyArg_ParseTuple(arguments, "iy", &error, &text))
        return NULL;
    (void)shmprof_fail(shmprof_self.process, -error, "%s", text);
    return none();
}

static PyObject *drop(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    shmprof_dynamic_drop(shmprof_self.process);
    return none();
}

int shmprof_py_add_attaching(PyObject *native) {
    static struct py_method functions[] = {
        PY_METHOD("attach", attach, PY_VARARGS, NULL),
        PY_METHOD("detach", detach, PY_NOARGS, NULL),
        PY_METHOD("attachment", attachment, PY_NOARGS, NULL),
        PY_METHOD("is_waiting", is_waiting, PY_NOARGS, NULL),
        PY_METHOD("open_module", open_module, PY_VARARGS, NULL),
        PY_METHOD("report", report, PY_VARARGS, NULL),
        PY_METHOD("drop", drop, PY_NOARGS, NULL),
        {NULL, NULL, 0, NULL},
    };
    return shmprof_py_add_functions(native, functions);
}
