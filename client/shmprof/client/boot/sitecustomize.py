"""
`shmprof run --python` puts this directory on PYTHONPATH, so that each Python of the command runs
this file first. That may be any version, with or without a shmprof of its own, so this has to parse
on old ones, and must leave no trace when it fails.
"""

import os
import sys


def _log(message):
    # type: (str) -> None
    """As libshmprof does."""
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


def _lend_package():
    # type: () -> None
    """Make `import shmprof` find the launcher's copy, and nothing else of its environment."""
    package = type(sys)("shmprof")
    package.__path__ = os.environ["SHMPROF_PYTHON_PACKAGE"].split(":")
    package.__spec__ = type(sys.__spec__)("shmprof", None)
    package.__spec__.submodule_search_locations = package.__path__
    sys.modules["shmprof"] = package


def _attach():
    # type: () -> None
    if sys.version_info[:2] < (3, 11):  # noqa: UP036
        _log("cannot measure " + sys.executable + ", which is older than Python 3.11")
        return
    try:
        try:
            import shmprof.client
        except ModuleNotFoundError:
            _lend_package()
            import shmprof.client
        shmprof.client.attachment.attach_at_startup()
    except Exception as error:
        _log("cannot measure " + sys.executable + ": " + repr(error))


def _run_the_hidden_one():
    # type: () -> None
    """This file hides any other sitecustomize, which then takes its place."""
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
_run_the_hidden_one()
