#include "outline.h"

#include <string.h>

#define IS_FUNCTION 1 /* CO_OPTIMIZED, which modules and class bodies lack */
#define GENERIC "<generic parameters of "
#define LOCALS ".<locals>"

/* A packed function is a msgpack array of its name and three lines. Each head has five bytes. */
enum { ARRAY = 0xdd, STRING = 0xdb, NUMBER = 0xce, HEAD = 5, HEADS = 5 * HEAD };

enum attribute { CONSTS, NAME, QUALNAME, FIRST_LINE, FLAGS, LINES, ATTRIBUTES };

static PyObject *attribute(PyObject *code, enum attribute which) {
    static const char *const TEXTS[] = {"co_consts",      "co_name",  "co_qualname",
                                        "co_firstlineno", "co_flags", "co_lines"};
    static PyObject *names[ATTRIBUTES];
    if (!names[which] && !(names[which] = PyUnicode_InternFromString(TEXTS[which])))
        return NULL;
    return PyObject_GetAttr(code, names[which]);
}

static int number_of(PyObject *code, enum attribute which) {
    PyObject *value = attribute(code, which);
    int number = value ? (int)PyLong_AsLong(value) : 0;
    Py_DecRef(value);
    return number;
}

/* As bytes, which end with a zero. */
static PyObject *name_of(PyObject *code, enum attribute which) {
    PyObject *name = attribute(code, which);
    PyObject *bytes = name ? PyUnicode_AsEncodedString(name, "utf-8", "backslashreplace") : NULL;
    Py_DecRef(name);
    return bytes;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* `pending` has pairs of a code object and its parent's name, so deep nesting takes no stack. */
static void push_children(PyObject *pending, const struct shmprof_code *code) {
    PyObject *constants = attribute(code->object, CONSTS);
    for (Py_ssize_t i = constants ? PyTuple_Size(constants) : 0; i-- > 0 && !PyErr_Occurred();) {
        PyObject *constant = PyTuple_GetItem(constants, i);
        if (constant->ob_type == code->object->ob_type && PyList_Append(pending, constant) == 0)
            PyList_Append(pending, code->name);
    }
    Py_DecRef(constants);
}

bool shmprof_outline_walk(PyObject *outer, bool (*visit)(const struct shmprof_code *, void *),
                          void *context) {
    PyObject *pending = Py_BuildValue("[Oy]", outer, "");
    for (Py_ssize_t size; pending && !PyErr_Occurred() && (size = PyList_Size(pending));) {
        struct shmprof_code code = {.object = new_reference(PyList_GetItem(pending, size - 2)),
                                    .parent_name =
                                        new_reference(PyList_GetItem(pending, size - 1))};
        PyList_SetSlice(pending, size - 2, size, NULL);
        code.first_line = number_of(code.object, FIRST_LINE);
        /* From 3.14 on, annotations are the code of a function. They are not statements. */
        if (!PyErr_Occurred() && (code.name = name_of(code.object, NAME)) &&
            (code.object == outer || strcmp(PyBytes_AsString(code.name), "__annotate__")) &&
            visit(&code, context))
            push_children(pending, &code);
        Py_DecRef(code.object);
        Py_DecRef(code.name);
        Py_DecRef(code.parent_name);
    }
    Py_DecRef(pending);
    return !PyErr_Occurred();
}

struct survey {
    long line_count;     /* with the unused line 0 */
    const char **starts; /* of each line's text */
    char *lines;
    PyObject *functions; /* a bytearray */
    long function_count;
};

/* Splits as bytes.splitlines does, and returns the number of lines plus one. */
static long split(const char *text, Py_ssize_t size, const char **starts) {
    long count = 1;
    for (const char *at = text, *end = text + size; at < end; count++, at++) {
        if (starts)
            starts[count] = at;
        while (at < end && *at != '\n' && *at != '\r')
            at++;
        at += at + 1 < end && at[0] == '\r' && at[1] == '\n';
    }
    return count;
}

/* The value of a type alias and the bound of a type parameter are compiled as functions too. */
static bool is_def(const struct shmprof_code *code, const char *text) {
    const char *name = PyBytes_AsString(code->name), *parent = PyBytes_AsString(code->parent_name);
    if (*name == '<' || !(number_of(code->object, FLAGS) & IS_FUNCTION))
        return false;
    if (starts_with(parent, GENERIC) && (!starts_with(parent + strlen(GENERIC), name) ||
                                         strcmp(parent + strlen(GENERIC) + strlen(name), ">")))
        return false;
    return !starts_with(text + strspn(text, " \t\v\f"), "type ");
}

static char *put_head(char *to, int type, long number) {
    *to++ = (char)type;
    for (int shift = 24; shift >= 0; shift -= 8)
        *to++ = (char)(number >> shift);
    return to;
}

static long head_at(const char *head) {
    const uint8_t *bytes = (const uint8_t *)head;
    return (long)bytes[1] << 24 | bytes[2] << 16 | bytes[3] << 8 | bytes[4];
}

static void add_function(struct survey *survey, const struct shmprof_code *code, long body,
                         long last) {
    PyObject *qualified = name_of(code->object, QUALNAME);
    Py_ssize_t start = PyByteArray_Size(survey->functions);
    if (qualified &&
        PyByteArray_Resize(survey->functions, start + HEADS + PyBytes_Size(qualified)) == 0) {
        char *packed = PyByteArray_AsString(survey->functions);
        char *name = packed + start + 2 * HEAD, *to = name;
        for (const char *from = PyBytes_AsString(qualified); *from;)
            if (*from == '.' && starts_with(from, LOCALS))
                from += strlen(LOCALS);
            else
                *to++ = *from++;
        put_head(put_head(packed + start, ARRAY, 4), STRING, to - name);
        to = put_head(put_head(put_head(to, NUMBER, code->first_line), NUMBER, body), NUMBER, last);
        PyByteArray_Resize(survey->functions, to - packed);
        survey->function_count++;
    }
    Py_DecRef(qualified);
}

static bool survey_code(const struct shmprof_code *code, void *context) {
    struct survey *survey = context;
    PyObject *method = attribute(code->object, LINES), *range;
    PyObject *ranges = method ? PyObject_CallNoArgs(method) : NULL;
    long first = code->first_line, body = first, last = 0;
    bool has_first = false;
    while (ranges && (range = PyIter_Next(ranges))) {
        PyObject *number = PyTuple_GetItem(range, 2);
        long line = number == &_Py_NoneStruct ? 0 : PyLong_AsLong(number);
        Py_DecRef(range);
        if (line <= 0 || line >= survey->line_count)
            continue;
        survey->lines[line] = 1;
        has_first |= line == first;
        body = line > first && (body == first || line < body) ? line : body;
        last = line > last ? line : last;
    }
    Py_DecRef(ranges);
    Py_DecRef(method);
    if (!PyErr_Occurred() && has_first && is_def(code, survey->starts[first]))
        add_function(survey, code, body, last);
    return !PyErr_Occurred();
}

PY_FUNCTION(outline, arguments) {
    PyObject *module, *source, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "OS", &module, &source))
        return NULL;
    const char *text = PyBytes_AsString(source);
    struct survey survey = {.line_count = split(text, PyBytes_Size(source), NULL)};
    survey.starts = PyMem_Calloc((size_t)survey.line_count, sizeof *survey.starts + 1);
    if (!survey.starts)
        return PyErr_NoMemory();
    survey.lines = (char *)(survey.starts + survey.line_count);
    split(text, PyBytes_Size(source), survey.starts);
    survey.functions = PyByteArray_FromStringAndSize(NULL, 0);
    if (survey.functions && shmprof_outline_walk(module, survey_code, &survey))
        result = Py_BuildValue("NNl", PyBytes_FromStringAndSize(survey.lines, survey.line_count),
                               PyBytes_FromObject(survey.functions), survey.function_count);
    Py_DecRef(survey.functions);
    PyMem_Free(survey.starts);
    return result;
}

static bool has_last_part(const char *qualified, size_t size, const char *name) {
    size_t length = strlen(name);
    return length <= size && memcmp(qualified + size - length, name, length) == 0 &&
           (length == size || qualified[size - length - 1] == '.');
}

/* A walk meets the functions in their order, so this seldom takes a step. */
static long find(struct shmprof_functions *functions, int first_line, const char *name) {
    for (Py_ssize_t seen = 0; seen < functions->size;) {
        if (functions->cursor >= functions->size)
            functions->cursor = functions->number = 0;
        const char *qualified = functions->packed + functions->cursor + 2 * HEAD;
        long size = head_at(qualified - HEAD), number = functions->number++;
        functions->cursor += HEADS + size;
        seen += HEADS + size;
        if (head_at(qualified + size) == first_line && has_last_part(qualified, (size_t)size, name))
            return number;
    }
    return -1;
}

long shmprof_outline_number(struct shmprof_functions *functions, const struct shmprof_code *code) {
    const char *name = PyBytes_AsString(code->name);
    if (*name == '<' || !(number_of(code->object, FLAGS) & IS_FUNCTION))
        return -1;
    long number = find(functions, code->first_line, name);
    /* A decorator may have renamed it. */
    PyObject *qualified = number < 0 ? name_of(code->object, QUALNAME) : NULL;
    if (qualified) {
        const char *text = PyBytes_AsString(qualified), *dot = strrchr(text, '.');
        number = find(functions, code->first_line, dot ? dot + 1 : text);
    }
    Py_DecRef(qualified);
    return number;
}

PY_FUNCTION(function_number, arguments) {
    struct shmprof_code code = {NULL};
    PyObject *packed;
    if (!PyArg_ParseTuple(arguments, "OS", &code.object, &packed) ||
        !(code.name = name_of(code.object, NAME)))
        return NULL;
    code.first_line = number_of(code.object, FIRST_LINE);
    struct shmprof_functions functions = {PyBytes_AsString(packed), PyBytes_Size(packed), 0, 0};
    long number = shmprof_outline_number(&functions, &code);
    Py_DecRef(code.name);
    return PyErr_Occurred() ? NULL : Py_BuildValue("l", number);
}

struct py_method shmprof_py_outlines[] = {
    PY_METHOD("outline", outline, PY_VARARGS, NULL),
    PY_METHOD("function_number", function_number, PY_VARARGS, NULL),
    {NULL, NULL, 0, NULL},
};
