"""
`shmprof run --python` puts this directory on PYTHONPATH, so that each Python of the command runs
this file first. That may be any version, with or without a shmprof of its own, so this has to parse
on old ones, and must leave no trace when it fails.
"""

import os
import sys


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
    """Tell `shmprof run` as libshmprof does, with a msgpack map. See docs/protocol.md."""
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


def _attach():
    # type: () -> None
    if sys.version_info[:2] < (3, 11):  # noqa: UP036
        _fail(", which is older than Python 3.11")
        return
    try:
        try:
            import shmprof.client
        except ModuleNotFoundError:
            _lend_package()
            import shmprof.client
        shmprof.client.attachment.attach_at_startup()
    except Exception as error:
        _fail(": " + repr(error))


def _run_shadowed_sitecustomize():
    # type: () -> None
    """Import any other sitecustomize that this file shadows, and let it take this one's place."""
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


_HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
if os.environ.get("SHMPROF_PYTHON"):
    _attach()
_run_shadowed_sitecustomize()
