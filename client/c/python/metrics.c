/* The base types of Counter and Histogram. */
#include "formats/dynamic/metric.h"
#include "native.h"

struct metric {
    PyObject head;
    struct shmprof_module *module; /* NULL: it could not be made, which is a named loss */
};

static int init(struct metric *self, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    return PyArg_ParseTuple(arguments, "O&", shmprof_py_unwrap, &self->module) ? 0 : -1;
}

static bool takes_one(const char *method, const char *name, Py_ssize_t count, PyObject *keywords) {
    if (count + (keywords ? PyTuple_Size(keywords) : 0) == 1 &&
        (count || PyUnicode_CompareWithASCIIString(PyTuple_GetItem(keywords, 0), name) == 0))
        return true;
    PyErr_Format(PyExc_TypeError, "%s() takes one argument, %s", method, name);
    return false;
}

PyObject *shmprof_py_add(const struct shmprof_module *counter, PyObject *amount) {
    int overflow = 0;
    bool is_int = amount->ob_type == &PyLong_Type;
    long whole = is_int ? PyLong_AsLongAndOverflow(amount, &overflow) : 0;
    double real = !is_int    ? PyFloat_AsDouble(amount)
                  : overflow ? overflow * __builtin_inf()
                             : (double)whole;
    if (real < 0)
        return PyErr_Occurred()
                   ? NULL
                   : PyErr_Format(PyExc_ValueError, "a counter only goes up, so not by %R", amount);
    if (counter && is_int && !overflow)
        shmprof_metric_add(counter, (uint64_t)whole);
    else if (counter)
        shmprof_metric_add_real(counter, real);
    return none();
}

static PyObject *inc(struct metric *self, PyObject *const *arguments, Py_ssize_t count,
                     PyObject *keywords) {
    if (count || keywords)
        return takes_one("inc", "amount", count, keywords)
                   ? shmprof_py_add(self->module, arguments[0])
                   : NULL;
    if (self->module)
        metric_add_one(self->module);
    return none();
}

static PyObject *observe(struct metric *self, PyObject *const *arguments, Py_ssize_t count,
                         PyObject *keywords) {
    if (!takes_one("observe", "value", count, keywords))
        return NULL;
    double value = PyFloat_AsDouble(arguments[0]);
    if (value == -1 && PyErr_Occurred())
        return NULL;
    if (self->module)
        shmprof_metric_observe(self->module, value);
    return none();
}

static PyObject *outcome(int result, struct shmprof_module *metric) {
    return Py_BuildValue("NN", shmprof_py_wrap(metric),
                         result == -EINVAL ? shmprof_py_last_line() : none());
}

PY_FUNCTION(open_counter, arguments) {
    const char *name, *labels;
    if (!PyArg_ParseTuple(arguments, "ss", &name, &labels))
        return NULL;
    struct shmprof_module *metric;
    int result;
    without_gil(result = shmprof_metric_open_counter(shmprof_self.process, name, labels, &metric));
    return outcome(result, metric);
}

PY_FUNCTION(open_histogram, arguments) {
    const char *name, *labels;
    PyObject *given;
    if (!PyArg_ParseTuple(arguments, "ssO", &name, &labels, &given))
        return NULL;
    double bounds[SHMPROF_MAX_BOUNDS + 1];
    bool is_default = given == &_Py_NoneStruct;
    size_t count = is_default ? 0 : smaller((size_t)PyTuple_Size(given), SHMPROF_MAX_BOUNDS + 1);
    for (size_t i = 0; i < count && !PyErr_Occurred(); i++)
        bounds[i] = PyFloat_AsDouble(PyTuple_GetItem(given, (Py_ssize_t)i));
    if (PyErr_Occurred())
        return NULL;
    struct shmprof_module *metric;
    int result;
    without_gil(result = shmprof_metric_open_histogram(shmprof_self.process, name, labels,
                                                       is_default ? NULL : bounds, count, &metric));
    return outcome(result, metric);
}

static int add_type(PyObject *native, const char *name, struct py_method *methods) {
    struct py_slot slots[] = {{PY_SLOT_INIT, init}, {PY_SLOT_METHODS, methods}, {0, NULL}};
    struct py_type_spec spec = {name, sizeof(struct metric), 0, PY_BASE_TYPE, slots};
    PyObject *type = PyType_FromSpec((PyType_Spec *)&spec);
    int result = PyModule_AddObjectRef(native, name + sizeof "_native", type);
    Py_DecRef(type);
    return result;
}

int shmprof_py_add_types(PyObject *native) {
    static struct py_method counter[] = {
        PY_METHOD("inc", inc, PY_FASTCALL | PY_KEYWORDS,
                  "inc($self, /, amount=1)\n--\n\nAdd an int or a float that is not negative."),
        {NULL, NULL, 0, NULL},
    };
    static struct py_method histogram[] = {
        PY_METHOD("observe", observe, PY_FASTCALL | PY_KEYWORDS,
                  "observe($self, /, value)\n--\n\nCount a value in its bucket, and sum it."),
        {NULL, NULL, 0, NULL},
    };
    int result = add_type(native, "_native.Counter", counter);
    return result < 0 ? result : add_type(native, "_native.Histogram", histogram);
}

struct py_method shmprof_py_metrics[] = {
    PY_METHOD("open_counter", open_counter, PY_VARARGS, NULL),
    PY_METHOD("open_histogram", open_histogram, PY_VARARGS, NULL),
    {NULL, NULL, 0, NULL},
};
