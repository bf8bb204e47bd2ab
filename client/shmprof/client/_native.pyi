"""The extension that client/c/python builds. A handle of None stands for a module that was lost."""

from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NewType

Handle = NewType("Handle", object)

# attaching.c
def attach(
    socket: bytes | None, fd: int, name: bytes | None, labels: bytes | None, /
) -> tuple[int, str]: ...  # 0, or an errno and why
def detach() -> None: ...

# The region's device and inode, the socket, the connection, the name and the labels.
def attachment() -> tuple[tuple[int, int], bytes, int, bytes, bytes] | None: ...
def is_waiting() -> tuple[int, int]: ...  # whether it waits for a signal, and whether it retries
def open_module(
    path: bytes, body: bytes, segment: str, words: int, lines: int, /
) -> Handle | None: ...  # with `lines`, it has room for the arcs of so many
def report(errno: int, text: bytes, /) -> None: ...  # to SHMPROF_LOG
def drop() -> None: ...  # records a loss

# metrics.c
def open_counter(name: str, labels: str, /) -> tuple[Handle | None, str | None]: ...  # or an error
def open_histogram(
    name: str, labels: str, bounds: tuple[float, ...] | None, /
) -> tuple[Handle | None, str | None]: ...

class Counter:
    def __init__(self, handle: Handle | None, /) -> None: ...
    def inc(self, amount: float = 1) -> None: ...

class Histogram:
    def __init__(self, handle: Handle | None, /) -> None: ...
    def observe(self, value: float) -> None: ...

# plan.c
def prepare() -> None: ...
def start(
    admit: Callable[[FrameType], None],
    was_running: Callable[[FrameType], None],
    arming: tuple[Callable[[int, CodeType, int], None], int, int] | None,
    ignored: set[str],
    opcodes: bytes,
    /,
) -> None: ...
def stop() -> list[CodeType]: ...  # the code that was armed
def adopt(
    code: CodeType, file: Handle | None, lines: int, functions: bytes, count: int, /
) -> None: ...
def mark(file: Handle | None, slot: int, /) -> None: ...
def notice(frame: FrameType, /) -> None: ...
def after_fork() -> None: ...

# outline.c: a byte for each line, the packed functions, and their number
def outline(module: CodeType, source: bytes, /) -> tuple[bytes, bytes, int]: ...
def function_number(code: CodeType, functions: bytes, /) -> int: ...  # or -1

# rounds.c
def follow_module(process: Handle | None, /) -> None: ...  # where the daemon asks for new rounds
def begin_round() -> None: ...
def company() -> tuple[int, int]: ...  # the daemon's word, and the modules that are not Python's
def describe_module(file: Handle | None, /) -> tuple[bytes, int] | None: ...  # its key and words
def take_changes(file: Handle | None, saved: bytearray, /) -> bytes | None: ...

# monitoring.c
def set_up_monitoring(disable: object, follows_frames: bool, /) -> None: ...

on_start: Callable[..., object]
on_resume: Callable[..., object]
on_throw: Callable[..., object]
on_leave: Callable[..., object]
on_line: Callable[..., object]
on_jump: Callable[..., object]
on_branch: Callable[..., object]

# tracing.c, on Python 3.11 alone
def other_tracer() -> object | None: ...
def start_tracing(stand_in: object, /) -> None: ...
def stop_tracing() -> None: ...
def shmprof_tracer(frame: FrameType, event: str, argument: Any, /) -> None: ...
