"""Noticing a child process that cannot attach, because of how it is started."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

# For each audit event, the positions of the arguments and of the environment.
_EVENTS = {"subprocess.Popen": (1, 3), "os.posix_spawn": (1, 2), "os.exec": (1, 2)}
_ISOLATING = {"-E", "-I", "-S"}
# Libraries start these with variables of their own, as ctypes does to find a library.
_SYSTEM_TOOLS = {"cc", "file", "gcc", "git", "ifconfig", "ip", "ld", "ldconfig", "objdump", "uname"}


def watch_children(on_unmeasured: Callable[[], object]) -> None:
    """A child needs the variables that this process has now. The hook cannot be removed."""
    needed = {name: os.environ[name] for name in ("SHMPROF_SOCKET", "SHMPROF_PYTHON")}
    needed["PYTHONPATH"] = os.environ.get("PYTHONPATH", "").partition(":")[0]

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS:
            return
        given, environment = (arguments[at] for at in _EVENTS[event])
        is_list = isinstance(given, list | tuple)
        program, *options = [str(word) for word in given] or [""] if is_list else [str(given)]
        name = os.path.basename(program)
        is_isolated = "python" in name and not _ISOLATING.isdisjoint(options[:3])
        lacks = _lacks(needed, os.environ if environment is None else environment)
        if (is_isolated or lacks) and name not in _SYSTEM_TOOLS:
            on_unmeasured()

    sys.addaudithook(hook)


def _lacks(needed: Mapping[str, str], environment: Mapping[Any, Any]) -> bool:
    values = {name: environment.get(name) or "" for name in needed}
    return any(value not in str(values[name]) for name, value in needed.items())
