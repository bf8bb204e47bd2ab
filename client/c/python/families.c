/* The base types of shmprof.client.prometheus. An object is either a family, which has label names
 * and finds its children, or a metric that can be changed. */
#include "formats/dynamic/dynamic.h"
#include "formats/dynamic/metric.h"
#include "gauge.h"
#include "native.h"

struct member {
    PyObject head;
    PyObject *names;    /* a tuple; NULL unless it is a family */
    PyObject *children; /* a dict by the first label's value, of dicts by the next one's */
    Py_ssize_t count;   /* of the names */
    struct shmprof_module *module; /* NULL: it could not be made, which is a named loss */
    struct shmprof_gauge *gauge;
    bool is_bound; /* it can be changed */
    bool is_set_only;
};

static void destroy(struct member *self) {
    PyTypeObject *type = self->head.ob_type;
    Py_DecRef(self->names);
    Py_DecRef(self->children);
    ((void (*)(void *))PyType_GetSlot(type, PY_SLOT_FREE))(self);
    Py_DecRef((PyObject *)type);
}

static PyObject *bind_family(struct member *self, PyObject *arguments) {
    PyObject *names, *children;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &names, &PyDict_Type, &children))
        return NULL;
    if (self->names || self->is_bound)
        return PyErr_Format(PyExc_TypeError, "%S has been set up already", self);
    self->names = new_reference(names);
    self->children = new_reference(children);
    self->count = PyTuple_Size(names);
    return none();
}

static PyObject *bind_counts(struct member *self, PyObject *handle) {
    if (!shmprof_py_unwrap(handle, &self->module))
        return NULL;
    gauges_note_use();
    self->is_bound = true;
    return none();
}

static PyObject *bind_gauge(struct member *self, PyObject *arguments) {
    int is_set_only;
    if (!PyArg_ParseTuple(arguments, "O&p", shmprof_py_unwrap, &self->module, &is_set_only))
        return NULL;
    if (self->module && !(self->gauge = shmprof_gauge_of(self->module)))
        return PyErr_NoMemory();
    self->is_set_only = is_set_only;
    self->is_bound = true;
    return none();
}

/* Returns the position of a keyword, or -1. Most are the very object that the family has, and at
 * the same position. */
static Py_ssize_t find_keyword(PyObject *keywords, Py_ssize_t count, PyObject *name,
                               Py_ssize_t likely) {
    for (Py_ssize_t i = 0, at = likely; i < count; i++, at = at + 1 < count ? at + 1 : 0)
        if (PyTuple_GetItem(keywords, at) == name)
            return at;
    for (Py_ssize_t i = 0; i < count; i++)
        if (PyUnicode_Compare(PyTuple_GetItem(keywords, i), name) == 0)
            return i;
    return -1;
}

static PyObject *look_up(PyObject *level, PyObject *value) {
    if (value->ob_type == &PyUnicode_Type)
        return PyDict_GetItemWithError(level, value);
    PyObject *text = PyObject_Str(value);
    PyObject *found = text ? PyDict_GetItemWithError(level, text) : NULL;
    Py_DecRef(text);
    return found;
}

/* Returns a borrowed reference, since nothing is ever removed from the dicts. NULL without an
 * exception means that there is no such child yet. */
static PyObject *find_child(struct member *self, PyObject *const *arguments, PyObject *keywords) {
    PyObject *found = self->children;
    for (Py_ssize_t i = 0, count = self->count; found && i < count; i++) {
        Py_ssize_t at =
            keywords ? find_keyword(keywords, count, PyTuple_GetItem(self->names, i), i) : i;
        found = at < 0 ? NULL : look_up(found, arguments[at]);
    }
    return found;
}

/* The method _make_child is left with new children and with mistakes. */
static PyObject *labels(struct member *self, PyObject *const *arguments, Py_ssize_t count,
                        PyObject *keywords) {
    Py_ssize_t named = keywords ? PyTuple_Size(keywords) : 0;
    if (self->names && !(count && named) && count + named == self->count) {
        PyObject *child = find_child(self, arguments, named ? keywords : NULL);
        if (child || PyErr_Occurred())
            return new_reference(child);
    }
    PyObject *make = PyObject_GetAttrString(&self->head, "_make_child");
    PyObject *child = make ? PyObject_Vectorcall(make, arguments, (size_t)count, keywords) : NULL;
    Py_DecRef(make);
    return child;
}

static bool may_change(const struct member *self) {
    gauges_note_use();
    if (!self->is_bound)
        PyErr_Format(PyExc_ValueError, "%S is missing label values: call labels() first", self);
    return self->is_bound;
}

/* A method's parameters. A second one is an exemplar, which is dropped. */
struct signature {
    const char *method, *first, *second;
    bool needs_first;
};

/* Gives the first parameter's argument, or NULL for none. */
static bool parse(const struct signature *signature, PyObject *const *arguments, Py_ssize_t count,
                  PyObject *keywords, PyObject **first) {
    bool is_valid = count <= (signature->second ? 2 : 1);
    *first = count ? arguments[0] : NULL;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++) {
        PyObject *name = PyTuple_GetItem(keywords, i);
        if (!count && PyUnicode_CompareWithASCIIString(name, signature->first) == 0)
            *first = arguments[i];
        else
            is_valid &= signature->second && count < 2 &&
                        PyUnicode_CompareWithASCIIString(name, signature->second) == 0;
    }
    if (is_valid && (*first || !signature->needs_first))
        return true;
    PyErr_Format(PyExc_TypeError, "%s() takes one argument, %s%s", signature->method,
                 signature->first, signature->second ? ", and an exemplar" : "");
    return false;
}

#define METHOD(name)                                                                               \
    static PyObject *name(struct member *self, PyObject *const *arguments, Py_ssize_t count,       \
                          PyObject *keywords)

METHOD(count_up) {
    static const struct signature SIGNATURE = {"inc", "amount", "exemplar", false};
    PyObject *amount;
    if (!parse(&SIGNATURE, arguments, count, keywords, &amount) || !may_change(self))
        return NULL;
    if (amount)
        return shmprof_py_add(self->module, amount);
    if (self->module)
        metric_add_one(self->module);
    return none();
}

METHOD(observe) {
    static const struct signature SIGNATURE = {"observe", "amount", "exemplar", true};
    PyObject *amount;
    if (!parse(&SIGNATURE, arguments, count, keywords, &amount))
        return NULL;
    double value = PyFloat_AsDouble(amount);
    if ((value == -1 && PyErr_Occurred()) || !may_change(self))
        return NULL;
    if (self->module)
        shmprof_metric_observe(self->module, value);
    return none();
}

static PyObject *move(struct member *self, const char *method, double sign, PyObject *amount) {
    double value = amount ? PyFloat_AsDouble(amount) : 1;
    if ((value == -1 && PyErr_Occurred()) || !may_change(self))
        return NULL;
    if (self->is_set_only)
        return PyErr_Format(PyExc_RuntimeError,
                            "%S shows the value that was set last, so use set() and not %s()", self,
                            method);
    if (self->gauge)
        shmprof_gauge_set(self->gauge, self->gauge->value + sign * value);
    return none();
}

METHOD(move_up) {
    static const struct signature SIGNATURE = {"inc", "amount", NULL, false};
    PyObject *amount;
    bool is_valid = parse(&SIGNATURE, arguments, count, keywords, &amount);
    return is_valid ? move(self, "inc", 1, amount) : NULL;
}

METHOD(move_down) {
    static const struct signature SIGNATURE = {"dec", "amount", NULL, false};
    PyObject *amount;
    bool is_valid = parse(&SIGNATURE, arguments, count, keywords, &amount);
    return is_valid ? move(self, "dec", -1, amount) : NULL;
}

METHOD(set) {
    static const struct signature SIGNATURE = {"set", "value", NULL, true};
    PyObject *given, *number;
    if (!parse(&SIGNATURE, arguments, count, keywords, &given) || !(number = PyNumber_Float(given)))
        return NULL;
    double value = PyFloat_AsDouble(number);
    Py_DecRef(number);
    if (!may_change(self))
        return NULL;
    if (self->gauge)
        shmprof_gauge_set(self->gauge, value);
    return none();
}

PY_FUNCTION(open_described, arguments) {
    const char *name;
    PyObject *body;
    Py_ssize_t bounds;
    if (!PyArg_ParseTuple(arguments, "sSn", &name, &body, &bounds))
        return NULL;
    const char *bytes = PyBytes_AsString(body);
    size_t size = (size_t)PyBytes_Size(body);
    struct shmprof_module *module = NULL;
    without_gil(
        shmprof_metric_open_body(shmprof_self.process, name, bytes, size, (size_t)bounds, &module));
    return shmprof_py_wrap(module);
}

PY_FUNCTION(open_level, arguments) {
    struct shmprof_spec spec = {.format = "metric",
                                .words = sizeof(struct shmprof_level) / sizeof(uint64_t)};
    struct shmprof_module *module;
    PyObject *body;
    if (!PyArg_ParseTuple(arguments, "sSs", &spec.path, &body, &spec.segment))
        return NULL;
    spec.body = PyBytes_AsString(body);
    spec.body_size = (size_t)PyBytes_Size(body);
    without_gil(shmprof_dynamic_open(shmprof_self.process, &spec, &module));
    return shmprof_py_wrap(module);
}

/* Returns the type, which the extension keeps alive, or NULL. */
static PyObject *add_type(PyObject *native, const char *name, PyObject *base,
                          struct py_method *methods) {
    struct py_slot slots[] = {{PY_SLOT_DEALLOC, destroy}, {PY_SLOT_METHODS, methods}, {0, NULL}};
    struct py_type_spec spec = {name, sizeof(struct member), 0, PY_BASE_TYPE, slots};
    PyObject *type = PyType_FromSpecWithBases((PyType_Spec *)&spec, base);
    int result = PyModule_AddObjectRef(native, name + sizeof "_native", type);
    Py_DecRef(type);
    return result < 0 ? NULL : type;
}

#define FAST(name, function, parameters, doc)                                                      \
    PY_METHOD(name, function, PY_FASTCALL | PY_KEYWORDS,                                           \
              name "($self, /, " parameters ")\n--\n\n" doc)

int shmprof_py_add_family_types(PyObject *native) {
    static struct py_method member[] = {
        FAST("labels", labels, "*labelvalues, **labelkwargs", "The metric with these values."),
        PY_METHOD("_bind_family", bind_family, PY_VARARGS, NULL),
        {NULL, NULL, 0, NULL},
    };
    static struct py_method adder[] = {
        FAST("inc", count_up, "amount=1, exemplar=None", "Add an amount that is not negative."),
        PY_METHOD("_bind", bind_counts, PY_ONE_ARG, NULL),
        {NULL, NULL, 0, NULL},
    };
    static struct py_method observer[] = {
        FAST("observe", observe, "amount, exemplar=None", "Count an amount, and sum it."),
        PY_METHOD("_bind", bind_counts, PY_ONE_ARG, NULL),
        {NULL, NULL, 0, NULL},
    };
    static struct py_method setter[] = {
        FAST("inc", move_up, "amount=1", "Raise this process's value."),
        FAST("dec", move_down, "amount=1", "Lower this process's value."),
        FAST("set", set, "value", "Replace this process's value."),
        PY_METHOD("_bind", bind_gauge, PY_VARARGS, NULL),
        {NULL, NULL, 0, NULL},
    };
    PyObject *base = add_type(native, "_native.Member", NULL, member);
    return base && add_type(native, "_native.Adder", base, adder) &&
                   add_type(native, "_native.Observer", base, observer) &&
                   add_type(native, "_native.Setter", base, setter)
               ? 0
               : -1;
}

struct py_method shmprof_py_families[] = {
    PY_METHOD("open_described", open_described, PY_VARARGS, NULL),
    PY_METHOD("open_level", open_level, PY_VARARGS, NULL),
    {NULL, NULL, 0, NULL},
};
