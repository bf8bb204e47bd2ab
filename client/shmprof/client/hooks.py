"""
Installs the C callbacks: as a trace function on Python 3.11, and by sys.monitoring later.

On 3.11, Python's arena allocator is wrapped too, in order to see each new thread whoever starts it.
From 3.14 on, branches without counts are the decisions that are made. Elsewhere they are steps from
line to line, as in coverage.py's C tracer.
"""

import errno
import os
import sys

from shmprof.client import _native
from shmprof.client.errors import AttachError
from shmprof.protocol.toolchains import PYTHON

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_COUNTERS_ALONE = "With source=[] only named counters are kept, which works anyway."

# The other ids are meant for debuggers, coverage.py, profilers and optimisers.
_TOOL_IDS = (4, 3)
_TOOL_NAME = "shmprof"

_monitoring: "Any" = getattr(sys, "monitoring", None)

os.register_at_fork(before=_native.arm_again, after_in_child=_native.owe_round)


class Tracing:
    """Owns the trace function of all present and future threads. Use it under the attach lock."""

    arming = None

    def __init__(self, branch: bool, counts: bool) -> None:
        threading = sys.modules.get("threading")
        for other in (_native.other_tracer(), threading and threading.gettrace()):
            if other is not None and other is not _native.shmprof_tracer:
                raise AttachError(
                    errno.EBUSY,
                    f"Python 3.11 has room for one trace function, and that is {other!r}",
                    "Stop the debugger or coverage.py, or use Python 3.12 or later, where they "
                    f"work side by side. {_COUNTERS_ALONE}",
                )

    def start(self) -> None:
        sys.audit("sys.settrace")  # the program's audit hooks may refuse this
        _native.start_tracing(_native.shmprof_tracer)

    def stop(self) -> None:
        _native.stop_tracing()
        _native.stop()


class Monitoring:
    """
    Owns one tool id of sys.monitoring. Use it under the attach lock. Global events find the code
    that runs, and only measured code gets local events.
    """

    _has_disabled_events = False

    def __init__(self, branch: bool, counts: bool) -> None:
        holders = {tool: _monitoring.get_tool(tool) for tool in _TOOL_IDS}
        usable = [tool for tool, holder in holders.items() if holder in (None, _TOOL_NAME)]
        if not usable:
            raise AttachError(
                errno.EBUSY,
                f"{' and '.join(holders.values())} hold the free tool ids of sys.monitoring",
                f"Stop one of them. {_COUNTERS_ALONE}",
            )
        self._tool = usable[0]
        self._is_held = False
        # Before 3.14 the two ways out of a branch cannot be disabled one by one.
        self._follows_frames = branch and (counts or sys.version_info < (3, 14))

        events = _monitoring.events
        self._everywhere = {
            events.PY_START: _native.on_start,
            events.PY_RESUME: _native.on_resume,
            events.PY_THROW: _native.on_throw,
        }
        self._local = {events.LINE: _native.on_line, events.JUMP: _native.on_jump}
        if self._follows_frames:
            self._everywhere[events.PY_UNWIND] = _native.on_leave
            self._local |= dict.fromkeys([events.PY_RETURN, events.PY_YIELD], _native.on_leave)
        elif branch:
            self._local |= dict.fromkeys(
                [events.BRANCH_LEFT, events.BRANCH_RIGHT], _native.on_branch
            )
        # The C callbacks use this function and these arguments to enable a code object's events.
        self.arming = (_monitoring.set_local_events, self._tool, sum(self._local))

    def start(self) -> None:
        _monitoring.use_tool_id(self._tool, _TOOL_NAME)
        self._is_held = True
        _native.set_up_monitoring(_monitoring.DISABLE, self._follows_frames)
        for event, callback in (self._everywhere | self._local).items():
            _monitoring.register_callback(self._tool, event, callback)
        _monitoring.set_events(self._tool, sum(self._everywhere))
        # Only this re-enables a disabled global event. Other tools then see some events again.
        if Monitoring._has_disabled_events:
            _monitoring.restart_events()
        Monitoring._has_disabled_events = True

    def stop(self) -> None:
        armed = _native.stop()
        if not self._is_held or _monitoring.get_tool(self._tool) != _TOOL_NAME:
            return
        _monitoring.set_events(self._tool, 0)
        for code in armed:
            _monitoring.set_local_events(self._tool, code, 0)
        for event in self._everywhere | self._local:
            _monitoring.register_callback(self._tool, event, None)
        _monitoring.free_tool_id(self._tool)


def choose_hooks(branch: bool, counts: bool) -> Tracing | Monitoring:
    """Raises if this interpreter cannot be measured, and changes nothing."""
    if misfit := PYTHON.misfit(sys.version_info[:2], "this is"):
        raise AttachError(errno.ENOTSUP, misfit.cause, f"{misfit.remedy} {_COUNTERS_ALONE}")
    try:
        _native.prepare()
    except RuntimeError as error:
        raise AttachError(errno.EBUSY, str(error), _COUNTERS_ALONE) from None
    return (Monitoring if _monitoring else Tracing)(branch, counts)
