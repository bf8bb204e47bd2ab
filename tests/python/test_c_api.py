"""client/c/python/capi.h against each version's own headers."""

import re
from pathlib import Path

import pytest

from tests.support.commands import ROOT, run
from tests.support.conda import programs_of
from tests.support.python import VERSIONS

NUMBERS = {
    "PY_VARARGS": "METH_VARARGS",
    "PY_KEYWORDS": "METH_KEYWORDS",
    "PY_NOARGS": "METH_NOARGS",
    "PY_ONE_ARG": "METH_O",
    "PY_FASTCALL": "METH_FASTCALL",
    "PY_SLOT_DEALLOC": "Py_tp_dealloc",
    "PY_SLOT_FREE": "Py_tp_free",
    "PY_SLOT_INIT": "Py_tp_init",
    "PY_SLOT_METHODS": "Py_tp_methods",
    "PY_BASE_TYPE": "Py_TPFLAGS_BASETYPE",
    "PY_TRACE_CALL": "PyTrace_CALL",
    "PY_TRACE_LINE": "PyTrace_LINE",
    "PY_TRACE_RETURN": "PyTrace_RETURN",
    "sizeof(struct py_method)": "sizeof(PyMethodDef)",
    "sizeof(struct py_slot)": "sizeof(PyModuleDef_Slot)",
    "sizeof(struct py_type_spec)": "sizeof(PyType_Spec)",
    "sizeof(struct py_module)": "sizeof(PyModuleDef)",
    "offsetof(struct py_module, name)": "offsetof(PyModuleDef, m_name)",
    "offsetof(struct py_module, slots)": "offsetof(PyModuleDef, m_slots)",
    "sizeof(struct py_arena_allocator)": "sizeof(PyObjectArenaAllocator)",
    "offsetof(struct py_arena_allocator, allocate)": "offsetof(PyObjectArenaAllocator, alloc)",
    "8": "offsetof(PyObject, ob_type)",
    "16": "sizeof(PyObject)",
}
ONLY_IN_311 = {
    "offsetof(struct py_thread_311, trace_function)": "offsetof(PyThreadState, c_tracefunc)",
    "offsetof(struct py_thread_311, trace_object)": "offsetof(PyThreadState, c_traceobj)",
    "offsetof(struct py_thread_311, interpreter)": "offsetof(PyThreadState, interp)",
    "offsetof(struct py_thread_311, stack)": "offsetof(PyThreadState, datastack_chunk)",
}


@pytest.mark.wide
@pytest.mark.parametrize("version", VERSIONS)
def test_prototypes_numbers_and_layouts_are_pythons_own(version):
    pairs = NUMBERS | (ONLY_IN_311 if version == "3.11" else {})
    checks = [f'_Static_assert({ours} == {theirs}, "{ours}");' for ours, theirs in pairs.items()]
    Path("check.c").write_text("\n".join(["#include <Python.h>", "#include <capi.h>", *checks]))
    headers = programs_of(f"python={version}").parent / f"include/python{version}"
    directories = [headers, ROOT / "client/c", ROOT / "client/c/python"]
    # 3.15 has given this slot a new number, and keeps the old one for the stable ABI.
    stable = ["#define Py_LIMITED_API 0x030b0000", "#include <Python.h>"]
    ours = re.search(r"PY_SLOT_EXEC = (\d+)", (ROOT / "client/c/python/capi.h").read_text())[1]
    Path("stable.c").write_text("\n".join([*stable, f'_Static_assert(Py_mod_exec == {ours}, "");']))
    run("cc", "-c", "-Werror", *(f"-I{one}" for one in directories), "check.c", "stable.c")
