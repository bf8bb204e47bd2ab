"""
Starts measuring a program that is already running.

That includes other threads, the frames beneath an event loop, and suspended coroutines, generators
and greenlets. A call that is under way counts as one, and the lines that it may have run are
unknown. Of a generator or coroutine, only the first call to go on is looked at in this way.
"""

import gc
import sys
from types import FrameType, ModuleType

from shmprof.client import _native
from shmprof.client.bytecode import opcode_kinds
from shmprof.client.file_table import FileTable
from shmprof.client.hooks import Monitoring, Tracing


def start(hooks: Tracing | Monitoring, files: FileTable) -> None:
    """A generator or coroutine that is suspended now is noticed when it resumes."""
    imported = list(sys.modules.values())
    _native.start(files.admit, files.was_running, hooks.arming, files.ignored, opcode_kinds())
    hooks.start()
    being_imported = set()
    for frame in _running_frames():
        _native.notice(frame)
        if frame.f_code.co_name == "<module>":
            being_imported.add(frame.f_code.co_filename)
    for module in imported:
        if not issubclass(type(module), ModuleType):
            continue
        namespace = object.__getattribute__(module, "__dict__")  # does not load a lazy module
        filename = namespace.get("__file__")
        if type(filename) is str and filename not in being_imported:
            files.was_imported(filename, namespace)


def _running_frames() -> list[FrameType]:
    """Return the frames of all threads and greenlets, with callers before their callees."""
    tops: list[FrameType | None] = list(sys._current_frames().values())
    if greenlet := getattr(sys.modules.get("greenlet"), "greenlet", None):
        tops += [one.gr_frame for one in gc.get_objects() if issubclass(type(one), greenlet)]
    frames = []
    for top in tops:
        frame = top
        while frame:
            frames.append(frame)
            frame = frame.f_back
    return frames[::-1]
