"""
An estimate of the floor for measuring Python, from 3.12 on. It counts nothing, and needs no daemon.

Each file under $FLOOR_SOURCE is hashed when it is imported. Each of its calls then goes to an empty
function in C, and each line reports once. As a pytest plugin, it arms those lines again before each
test. It is no strict bound, because its own few steps are in Python.
"""

import atexit
import hashlib
import operator
import os
import sys
from importlib.machinery import SourceFileLoader

SOURCE = os.environ["FLOOR_SOURCE"]
monitoring, events = sys.monitoring, sys.monitoring.events
TOOL = monitoring.COVERAGE_ID
_get_code = SourceFileLoader.get_code
spent = {}


def watch(code):
    monitoring.set_local_events(TOOL, code, events.PY_START | events.LINE)
    for inner in code.co_consts:
        if type(inner) is type(code):
            watch(inner)


def get_code(loader, name):
    code = _get_code(loader, name)
    if loader.path.startswith(SOURCE):
        hashlib.sha256(loader.get_data(loader.path))
        watch(code)
    return code


def on_line(code, line):
    spent[id(code)] = code
    return monitoring.DISABLE


def pytest_runtest_setup():
    while spent:
        code = spent.popitem()[1]
        monitoring.set_local_events(TOOL, code, events.PY_START)
        monitoring.set_local_events(TOOL, code, events.PY_START | events.LINE)


@atexit.register
def show_that_lines_reported():
    if spent:
        open(f"{SOURCE}/.floor", "w").close()


monitoring.use_tool_id(TOOL, "floor")
monitoring.register_callback(TOOL, events.PY_START, operator.is_)
monitoring.register_callback(TOOL, events.LINE, on_line)
SourceFileLoader.get_code = get_code
