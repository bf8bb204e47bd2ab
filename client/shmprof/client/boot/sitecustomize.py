"""
`shmprof run --python` puts this directory on PYTHONPATH, so that each Python of the command runs
this file first, and then the program's own sitecustomize. That may be any version of Python, so
this has to parse on old ones.
"""

import os
import sys

from _shmprof_start import start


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
    start()
_run_shadowed_sitecustomize()
