"""
Starts measuring as the interpreter starts. `shmprof run` gets here through its sitecustomize, and
an installed copy through its .pth file. That may be any version of Python, with or without a
shmprof of its own, so this has to parse on old ones, and must leave no trace when it fails.

PYTEST_DONT_REWRITE, or pytest warns that a module of its plugin was imported too early.
"""

import os
import sys

_OWN_COMMANDS = ("shmprof", "shmprof-rustc")


def _log(message):
    # type: (str) -> None
    """Write to SHMPROF_LOG in the format that libshmprof uses."""
    destination = os.environ.get("SHMPROF_LOG")
    line = "shmprof[" + str(os.getpid()) + "]: " + message + " (errno 95)\n"
    try:
        if destination == "stderr":
            sys.stderr.write(line)
        elif destination:
            with open(destination, "a") as file:
                file.write(line)
    except Exception:
        pass


def _write_event(message):
    # type: (str) -> None
    """Tell `shmprof run` as libshmprof does, with a msgpack map. See protocol/event-file.txt."""
    try:
        import struct

        text = message.encode("utf-8", "backslashreplace")
        event = b"\x84\xa4kind\xa6failed\xa5errno\x5f\xa3pid\xce" + struct.pack(">I", os.getpid())
        event += b"\xa7message\xc6" + struct.pack(">I", len(text)) + text
        with open(os.environ["SHMPROF_EVENTS_V1"], "ab", 0) as file:
            file.write(event)
    except Exception:
        pass


def _fail(reason):
    # type: (str) -> None
    message = "cannot measure " + sys.executable + reason
    _log(message)
    _write_event(message)


def _lend_package():
    # type: () -> None
    """Make the launcher's shmprof importable, without exposing its other packages."""
    package = type(sys)("shmprof")
    package.__path__ = os.environ["SHMPROF_PYTHON_PACKAGE"].split(":")
    package.__spec__ = type(sys.__spec__)("shmprof", None)
    package.__spec__.submodule_search_locations = package.__path__
    sys.modules["shmprof"] = package


def start():
    # type: () -> None
    if sys.version_info[:2] < (3, 11):  # noqa: UP036
        _fail(", which is older than Python 3.11")
        return
    try:
        try:
            import shmprof.client
        except ModuleNotFoundError:
            if "SHMPROF_PYTHON_PACKAGE" not in os.environ:
                raise
            _lend_package()
            import shmprof.client
        shmprof.client.attachment.attach_at_startup()
    except Exception as error:
        _fail(": " + repr(error))


def start_from_site():
    # type: () -> None
    """
    A shell that has the variable also runs shmprof's own commands, such as the daemon, and those
    are left alone.
    """
    is_launched = "SHMPROF_PYTHON_PACKAGE" in os.environ  # its sitecustomize comes next
    script = os.path.basename("".join(sys.argv[:1]))
    is_off = os.environ["SHMPROF_PYTHON"] == "0" or sys.flags.ignore_environment
    if not (is_launched or is_off or script in _OWN_COMMANDS):
        start()
